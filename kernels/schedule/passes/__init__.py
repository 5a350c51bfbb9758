"""The chip passes, Nest to Nest. They read a chip's figures, never its name."""
