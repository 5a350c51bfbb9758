"""Reports a run: on the terminal, and as results.json, junit.xml and index.html in `build/reports/`.

A reporter is a callable that receives the run's events in order, as `harness.events` defines them. Start at
`terminal.py` or `files.py`, which hold the two main ones. `progress.py` is the terminal's progress bar, and
`github.py` adds annotations and a step summary on GitHub Actions.

`files.py` writes results.json itself, and has `junit.py` and `page.py` make the other two files. `page.html`,
`page.css` and `page.js` are the parts of the page. `history.py` keeps each test's recent verdicts and times.

The engine calls three modules as each task ends, while its files are still as it left them. `details.py`
keeps what the page shows of its log and attachments. For a failure, `causes.py` finds where and why it
failed, and `evidence.py` keeps the files that are published with it.
"""
