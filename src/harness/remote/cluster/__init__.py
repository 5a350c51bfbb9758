"""Running cases on the workers of a Dask cluster, each in a checkout of its own."""
