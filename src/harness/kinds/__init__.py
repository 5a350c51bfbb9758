"""The built-in kinds of case, and the registry that finds all kinds."""
