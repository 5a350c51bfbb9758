"""The kinds of case that this package plugs into the harness."""
