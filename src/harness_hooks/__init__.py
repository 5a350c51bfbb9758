"""Code that runs inside a test runner's process, and tells the harness of the tests there.

That process may be another Python than the harness's, as old as 3.8, and its tests may have a module of their
own named `harness`. So this package imports only the standard library and the runner. Start at `channel`.
"""
