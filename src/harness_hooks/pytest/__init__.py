"""The pytest plug-in, which deselects cached files and finds out what each test file depends on.

All files share one process, so a module or a fixture reads its data once, for whichever file comes first. The
observer's accesses alone would give that dependency to the first file only. So the plug-in attributes each
moment of the session to an owner, such as a module while it is imported, and reports which owner uses which.
A file depends on the accesses of all the owners that it uses.

Start at `plugin.py`, which selects and reports the tests.

- `owners.py` keeps the current owner and the graph of uses. `tracker.py` has the pytest hooks that feed it.
- `imports.py` adds the uses that imports cause.
- `state.py` adds those that come from data kept in a module or a shared fixture.
- `leaks.py` finds the leaks: state that a file's tests leave changed for the files after them.

A shared fixture has the scope `session` or `package`. A holder is a module or a shared fixture whose values
are watched. An implicit import is a module that a file uses, and that only another file imports. A module is
installed if it lies in the standard library or in site-packages. Any other is the project's.
"""
