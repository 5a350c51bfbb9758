"""The commands behind `harness` and `doit`, and their options."""
