"""The `ctest` kind, which runs the tests of a CMake build directory.

`kind.py` has its keys, and `driver.py` calls ctest. `listing.py` converts ctest's description of its tests,
and `wrap_tests.cmake` implements the key `wrapper`.
"""
