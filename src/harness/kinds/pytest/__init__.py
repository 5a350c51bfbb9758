"""The `pytest` kind. `kind` and `outcome` run in the harness; the rest runs in the tests' own Python."""
