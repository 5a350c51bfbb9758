"""Builds that a build system configures in a folder of their own. Start at `building`."""
