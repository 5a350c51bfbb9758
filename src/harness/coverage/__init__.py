"""Coverage of Python, C and C++: measured for each case, kept, and merged into one report."""
