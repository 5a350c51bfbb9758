"""Records what a process tree does to files and sockets, through Linux's seccomp user notification.

A job slot is two processes. The server runs one job at a time under a seccomp filter, which its children
inherit. The kernel holds each watched system call of theirs until the supervisor, which is unfiltered, has
recorded the call and let it continue. The supervisor never learns a call's result: it examines the path
itself, just before the call. When a job ends, the supervisor sends the harness a `Trace`.

Start at `trace.py`, which defines the output and the terms access, stamp and scope. Then follow one call:

| File                 | Job                                                                     |
|----------------------|-------------------------------------------------------------------------|
| `supervisor.py`      | Installs the filter, and runs the event loop that receives the call     |
| `job.py`             | Dispatches the call to its handler, and assembles the trace             |
| `processes.py`       | Finds the caller's process and scope                                    |
| `caller.py`          | Reads the call's arguments from the caller's memory                     |
| `*_calls.py`         | The handlers: what each call on files, processes and sockets means      |
| `programs.py`        | How that meaning differs for Make, shells, compilers and the like       |
| `accesses.py`        | Resolves the path, takes its stamp, and stores the access               |

`call_cache.py` and `fast_path.py` make repeated calls cheap. `signals.py` keeps signals from failing a
shell's calls, and `other_writers.py` detects writes from outside the job. `seccomp.py` and `syscalls.py` wrap
the kernel's interfaces, and `messages.py` is the channel to the harness.

A supervisor starts for every job slot, so this package imports little.
"""
