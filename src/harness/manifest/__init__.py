"""Reads manifests strictly and expands them into cases."""
