"""Load a project's YAML manifests, check them strictly, and expand them into builds and cases.

Start at `loader.py`. A manifest that is not in its cache goes through these steps:

1. `reader.py` parses the bytes into the nodes of `nodes.py`, which keep their file and line.
2. `declarations.py` collects what all manifests share, builds included, into the `Shared` of `shared.py`.
3. `expansion.py` multiplies each case by its variants and by its matrix (`matrix.py`).
4. `converter.py` turns each case's nodes into typed data. It substitutes `${{ }}` (`references.py`, with
   `shell.py` for quoting) and checks the keys declared in `schema.py` (`validation.py`).
5. `tasks.py` makes a `Case` of that data.

Every load then ends in `project.py`, which links the tasks of all files into a `Project`. `selection.py`
finds tasks by selector, and `graph.py` sorts them by their dependencies. A run whose manifests are all cached
must start fast, so it imports neither YAML, jsonschema nor the code of the five steps: only `loader.py`,
`nodes.py`, `shared.py` and these last three. The command line imports `schema.py`, so it stays light too.

Terms:

- task: a build or a case. Both are a `Case`.
- need: a dependency of one task on another.
- place: where something was written, as `suites/x.yaml:14`.
- header: the top-level keys of a manifest that declare things for all manifests, such as `values`.
- label: a matrix value as it is spelled in an id.
- configured build: a build that a build system such as CMake runs. It has a directory and targets.
"""
