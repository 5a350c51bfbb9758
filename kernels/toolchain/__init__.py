"""The C compiler, the cache of what it built, and the host's runtime."""
