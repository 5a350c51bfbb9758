"""Runs cases in child processes, with a restricted environment, a time-out and a log.

A run does not start a case's processes itself. It sends each request to a server: a small, long-lived process
that starts the child in a process group of its own, and kills what that leaves behind, even if the harness
has been killed. Start at `pool.py`, which chooses the server, and at `job.py`, which is what a kind sees.

    In the harness's process:
        pool.py -> launcher.py   runs a request on a server, with a time-out
                -> slots.py      the same, under the observer

    Programs of their own, which must start quickly:
        server.py                the loop of every server. By itself it starts commands
        warm_worker.py           a server that loads a Python kind once, and forks for each case
        regex_server.py          a server that searches output for regular expressions

    What a task is given:
        environment.py, sanitizers.py, scratch.py, output.py, worker_limit.py

Terms:

    Job          one attempt at a case, as data. To a server, a "job" is just one request to start a process
    slot         a server under the observer, which runs one job at a time
    warm worker  a Python process that has already imported a kind's heavy modules
    worker       one of the `-j` tasks that may run at once. It is a count, and not a process
"""
