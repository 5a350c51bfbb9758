"""The NumPy reference, test data and comparison. None of it shares arithmetic with the compiler."""
