"""The simulated accelerator: a C library, and its binding."""
