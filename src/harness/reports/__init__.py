"""Reports a run: on the terminal, and as results.json, junit.xml and index.html in `build/reports/`.

A reporter is a callable that receives the run's events in order, as `harness.model` defines them. Start at
`terminal.py` or `files.py`, which hold the two reporters here.

- `progress.py` is the terminal's progress bar.
- `files.py` writes results.json itself, and has `junit.py` and `page.py` make the other two files.
- `page.html` is the page's template and script.
- `text.py` makes a program's output safe to show in any of them.
"""
