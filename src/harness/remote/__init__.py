"""Spreads a run beyond one checkout: a shared cache, shards, and a cluster.

A checkout is one copy of the project, on any machine and at any path. Start at `shared_cache.py`.

- `--cache`: `shared_cache.py` fetches, stores and invalidates passes in a directory that checkouts share.
- `--shard`: `shards.py` picks one shard's cases, and `shard_report.py` writes and reads the shard.json that
  `harness merge` joins.
- `--cluster`: `cluster/` sends cases to Dask workers.

The shared cache and the cluster move results between checkouts in the same way. `entries.py` packs a task's
record and files into a cache entry. `relocation.py` makes keys and digests independent of the checkout's
path, which is what "relocatable" means here. A result from elsewhere is accepted only if its relocatable key
is the same here, and so is everything that it was observed to read.
"""
