"""Running compiled kernels: the Plan, memory, and launches."""
