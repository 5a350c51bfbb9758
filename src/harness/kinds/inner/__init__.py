"""What all kinds with inner tests share: selecting the tests, running the stale ones, and caching each pass.

Start at `runner.py`, the class that such a kind extends.

- `items.py` has the data that a kind and the harness exchange: an `Item` for each test, and its `Verdict`.
- `incremental.py` runs the stale tests, and divides what was observed among them.
- `verdicts.py` selects tests, and turns their verdicts into the case's `Outcome`.
- `hooks.py` starts a test runner with `harness_hooks` inside it. `parsers.py` reads other runners' output.

The listing is the step that finds a case's tests. It is cached like a test, under the name `LISTING`. A call
is one invocation of the test runner, for one test or for a batch. An access is one use of a file that the
observer saw. The accesses that belong to no one test go under the name `COMMON`, and count for the whole
call.
"""
