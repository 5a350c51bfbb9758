"""The `lit` kind."""
