"""Turns the counters of C and C++ programs into the coverage of their source files.

Start at `merging.py`. For each object it has the compiler's own tool read the counters: `gcov.py` for gcc,
and `llvm_cov.py` for clang. `placement.py` then finds the file that each name in the object stands for.
`gcda.py` knows the binary formats, and `source_text.py` what can be told from a source's text alone.
"""
