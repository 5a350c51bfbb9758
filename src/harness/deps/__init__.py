"""What a task depends on: finding its dependencies, storing them, and checking whether they have changed.

A dependency is a kind, a path and a fingerprint, such as the content digest of `src/a.c`. Start at
`fingerprints.py`, which lists the kinds. A task has two sorts of input.

Declared inputs are known before the task runs, and go into its key. `globs.py` expands a pattern,
`file_digests.py` hashes the files, and `snapshots.py` combines them into a snapshot with one digest.
`installed.py` finds programs and package versions, and `digests.py` has the hash functions.

Observed dependencies are learnt while the task runs, and are checked after its key has matched:

| Step             | Job                                                                          |
|------------------|------------------------------------------------------------------------------|
| `observer/`      | Reports a trace: each access, that is, each operation on a path              |
| `recorder.py`    | Collects the traces of one run of a task                                     |
| `attribution.py` | Divides a test runner's accesses among its inner tests                       |
| `footprint.py`   | Separates what the task read from what it wrote                              |
| `translator.py`  | Turns each read into a dependency, unless `ignored_paths.py` excludes it     |
| `store.py`       | Stores the list of dependencies                                              |
| `check.py`       | On a later run, recomputes each fingerprint, and says what has changed       |

A stamp is a file's ctime, mtime, size, inode and mode. An unchanged stamp shows that a digest is still valid,
but a changed stamp never makes a cached result stale: only content does.
"""
