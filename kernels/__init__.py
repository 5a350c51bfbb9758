"""A fusion compiler with a simulated accelerator."""
