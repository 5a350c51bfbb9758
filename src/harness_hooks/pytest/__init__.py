"""The pytest plug-in, and what it needs to say which accesses of one session were which file's.

`plugin` runs the session. It divides the time among `owners`, such as a module while it is imported, and
reports which owner uses which. `imports` follows imports, and `state` notices what a module has kept.
"""
