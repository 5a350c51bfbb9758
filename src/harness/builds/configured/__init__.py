"""Runs configured builds: those that a build system, such as CMake, configures in a build directory.

`kind.py` is what the engine sees. Start at `build.py`, which runs one task: it configures if need be, builds
the targets, and reports which failed. `configure.py` decides when and how to configure. All of it reaches the
build system only through `systems.system.BuildSystem`.

One run of the harness may build in a directory several times, when some targets wait for cases. Only the
first of those tasks (`is_first`) may reset the directory: afterwards, cases are using what is there.
"""
