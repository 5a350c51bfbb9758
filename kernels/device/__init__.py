"""Chips and their instruction costs: data only."""
