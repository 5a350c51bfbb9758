"""Runs cases on the workers of a Dask cluster, each of which has its own checkout. Start at `dispatcher.py`.

A case travels along this line, and its result comes back the same way:

    the run's process                        a Dask worker     a child of the worker
    dispatcher.py -> connection.py -- Dask --> relay.py ------> agent.py

The dispatcher decides where a task runs, and validates each reply. The connection tracks the live workers.
The relay starts one agent for each run, and forwards requests to it. The agent runs the case with the
ordinary engine. `messages.py` defines what they send. No source files are sent: a worker whose files differ
from the run's is rejected.
"""
