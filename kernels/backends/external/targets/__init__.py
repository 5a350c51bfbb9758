"""The plug-in targets that ship with the package. `device/plugins.py` gives them their names.

Each module imports its library, which is an optional extra. A target may make up for a different signature,
or for an op that the library lacks, but never for different numbers: those are what it is there to show.
"""
