"""Readers of the event stream of a run: the terminal, results.json and junit.xml."""
