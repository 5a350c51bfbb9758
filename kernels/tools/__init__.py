"""Running one case against the reference."""
