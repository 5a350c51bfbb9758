"""The `meson` kind."""
