"""Readers of the event stream of a run: the terminal, results.json, junit.xml and the page."""
