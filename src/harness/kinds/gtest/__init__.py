"""The `gtest` kind, which runs a GoogleTest program.

`kind.py` has its keys, and `driver.py` runs the program. By default the tests share one process, and the case
is cached as a whole. With `isolate`, each test has a process and a cache entry of its own.
"""
