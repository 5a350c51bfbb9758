"""The `ctest` kind."""
