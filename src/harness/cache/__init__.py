"""What the harness keeps between runs: cached results, and the record of which files it may delete.

Start at `journal.py`, which holds the latest record of each task and so decides what is a cache hit. The
state lies under `build/harness/`, and all of it is safe to lose: damage costs a rerun, never a wrong verdict.

Results are cached at three sizes: a whole task (`journal.py`), an inner test of a case, such as one file of a
pytest case (`inner_results.py`), and a stage, which is a step that a kind keys by content, such as one
compilation (`stages.py`). `content_store.py` is the directory of --cache, which checkouts share, and
`embedded_root.py` finds the files that are tied to one checkout. `ignored_tasks.py` serves `doit ignore`, and
`lock.py` lets one run at a time write.

The harness deletes a project's file only if `ownership.py` shows that a task or the harness created it.
`set_aside.py` moves any other file that is in the way, and `report_directory.py` applies both rules to
reports.
"""
