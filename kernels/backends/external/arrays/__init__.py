"""Converts between NumPy's arrays and PyTorch's or JAX's. Import these modules only on demand."""
