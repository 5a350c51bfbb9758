"""The `meson` kind, which runs the tests of a Meson build directory.

`kind.py` has its keys, and `driver.py` calls `meson test`. `harness_hooks.meson_hooks` runs inside Meson.
"""
