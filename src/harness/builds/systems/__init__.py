"""What is particular to each build system. `system` says what one must provide."""
