"""The `pytest` kind, which runs a case's files in one pytest session and caches each file on its own.

Start at `driver.py`, which decides what to run and what to cache. `kind.py` has the keys.

- `session.py` runs one session, and reads the reports of the plug-in in `harness_hooks.pytest`.
- `dependencies.py` works out what each file depends on.
- `leaks.py` decides whether state that one file leaves in the process calls for running every file.

A file is known by its path from the project's root. Its definition is a digest of what collection gave for
it. `harness_hooks.pytest` defines the other terms: owner, implicit import and leak.
"""
