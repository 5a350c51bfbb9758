"""Builds, kept incremental and equal to a clean build by a record of what each step read and wrote."""
