"""Nest to C."""
