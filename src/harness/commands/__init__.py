"""The commands of `harness` and `doit`. Start at `dispatch.py`, which hands a command line to its command.

| Command                                   | File                                                    |
|-------------------------------------------|---------------------------------------------------------|
| `run`, and `doit SELECTOR...`             | `run.py`                                                |
| `list`, `why`, `lint`, `schema`           | `inspection.py`                                         |
| `exec`, `watch`, `merge`, `init`, `clean` | The file of that name                                   |
| `harness -u -m NAME ...`                  | `script_flags.py`                                       |
| doit's `list`, `info`, `clean` and so on  | `doit_commands.py`                                      |

The commands share these:

- `parser.py` parses the arguments into a `Request`, which `request.py` defines.
- `selection.py` turns a request's selectors and filters into tasks.
- `run_selection.py` runs those on the engine, and writes the reports.
- `failure_log.py` records what `--failed` selects.
- `dodo.py` loads and runs the dodo tasks: the ordinary `task_*` functions of a project's dodo.py.
- `standby.py` is the process that `watch` keeps ready for its next run.
- `exit_status.py` turns results, errors and signals into an exit status.

A selector is a word that names tasks of the manifests, and a param is a value that `--PARAM=VALUE` gives to
the manifests. The many imports inside functions keep a run with nothing to do fast.
"""
