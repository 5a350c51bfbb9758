"""Decides which tasks must run, runs them in dependency order, and caches their passes.

A task is a build or a case. Both are a `Case`, and the variable `name` is nearly always a task's id. Start at
`execution.py`, which takes each task along this path:

1. `plan.py` adds the dependencies of the selected tasks, and puts them all in order.
2. `keys.py` computes the task's key, a digest of everything that it is declared to depend on.
3. `up_to_date.py` compares the key with the task's record in the journal, and checks the dependencies that
   were observed when it last ran. A cache hit, a skip or a failed dependency gives a `Result` at once.
   Anything else gives a `PendingTask`, with the reason why it must run.
4. `scheduler.py` gives a pending task to a thread, once its prerequisites have ended and its resources
   are free.
5. `task_runner.py` runs it, several times if `retries` or `--repeat` ask for that. Each time is one call of
   `attempts.py`, which clears the old outputs (`outputs.py`), hands the kind a job (`jobs.py`), and collects
   what the observer saw.
6. `task_runner.py` turns the last attempt into a `Result` and a journal record. The record has a key only
   if the task passed and its inputs did not change while it ran.
7. `execution.py` writes the record to the journal, and sends the result to the reporters. On the next run,
   step 3 finds that record and reports a cache hit.

A run with nothing to do ends at step 3, and imports none of the modules of steps 4 to 6.

The other files:
| File                    | Job                                                                      |
|-------------------------|--------------------------------------------------------------------------|
| `workspace.py`          | An open project: its caches, kinds and process pool                      |
| `options.py`            | The options of a run                                                     |
| `build_calls.py`        | Batches the targets of a CMake or Meson build into calls                 |
| `generated_sources.py`  | Finds the sources that a case wrote for such a build                     |
| `dry_run.py`            | Steps 1 to 3 alone, for `harness why`                                    |
| `golden_updates.py`     | `--update`                                                               |
| `coverage_collector.py` | `--cov`                                                                  |
| `source_files.py`       | Lists the project's own files, for when a task's inputs are unknown      |
| `doit_adapter.py`       | The only module that touches doit's internals                            |

Terms:

- A configured build is one that CMake or Meson configures. A call is one run of its build tool.
- An inner result is the cached pass of one test inside a case, such as one file of a pytest case.
- A stage is a step of a case that its kind caches by content. A verdict stage is the step that judges.
- An epoch is a random text in the keys of a case's verdict stages. A record that drops it invalidates them.
- A task has a blind spot if it may have written files unobserved, as through a server.
"""
