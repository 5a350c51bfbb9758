"""The `gtest` kind."""
