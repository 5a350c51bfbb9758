"""Runs builds incrementally, so that they leave what a clean build would and redo only what they must.

No time stamp is trusted. The observer's trace of a build is divided into steps, each with what it read and
wrote. Before the next build, the products of the stale steps are removed, and the build tool makes them
again. Start at `incremental.py`, which drives that cycle, and at `state.py`, which holds its data.

    command.py, configured/   the entry points: a build with `run`, and a build of one of the `systems/`
    process_tree.py           trace -> a tree of scripts and build tools
    steps.py                  that tree -> steps, with the help of the next two
    accesses.py               accesses -> dependencies and products
    invocations.py            what Make or Ninja itself read, and how that can change its commands
    staleness.py              finds the stale steps, and removes their products
    dry_run.py                asks Make or Ninja which commands it would run now

Terms:

    build tool   Make or Ninja. A build system, such as CMake, generates its files
    invocation   one start of a build tool
    recipe       the commands that an invocation runs for one target
    step         the unit that is rebuilt: a recipe, a compiler that a script starts, or the rest of a script
    product      a file that a step wrote and left behind
    call         one successful run of the build's command, for some targets
    hidden file  one that the observer makes seem missing to the build tool, so that it is made again
"""
