"""Graphs: dtypes, symbolic sizes, the op table, type inference and the text form."""
