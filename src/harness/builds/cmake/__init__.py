"""Builds with CMake, on Make or Ninja."""
