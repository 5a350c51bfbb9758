"""What Dask's workers run: hands each request to an agent, a process that lasts for just one run.

A worker outlives many runs and many edits, so it imports nothing else of the harness.
"""

import socket
import subprocess
import sys
import threading
from contextlib import suppress

_REQUEST, _HEARTBEAT = b"r", b"b"

_AGENT_SCRIPT = """\
import os, sys
from harness import bytecode
root = bytecode.start_in(os.getcwd())
from harness.remote.cluster.agent import main
main(root, int(sys.argv[1]))
"""

# Dask's tasks have nowhere else to keep what lasts from one to the next.
_agents: dict[str, tuple[subprocess.Popen[bytes], socket.socket]] = {}
_lock = threading.Lock()


def send_request(run: str, spec: bytes, request: bytes) -> bytes:
    """The agent's reply, which is empty if it died."""
    channel, agent_end = socket.socketpair()
    reply = b""
    with channel, suppress(OSError):
        with agent_end, _lock:
            if run not in _agents:
                _agents[run] = _start_agent(spec)
            socket.send_fds(_agents[run][1], [_REQUEST], [agent_end.fileno()])
        channel.sendall(request)
        channel.shutdown(socket.SHUT_WR)
        with channel.makefile("rb") as stream:
            reply = stream.read()
    return reply


def heartbeat(run: str) -> None:
    """An agent that hears nothing for long takes its run to be dead."""
    with suppress(KeyError, OSError):
        _agents[run][1].send(_HEARTBEAT, socket.MSG_DONTWAIT)


def stop_agent(run: str) -> None:
    with _lock:
        for name, (process, control) in list(_agents.items()):
            if name == run:
                control.close()
            elif process.poll() is not None:
                control.close()
                del _agents[name]


def _start_agent(spec: bytes) -> tuple[subprocess.Popen[bytes], socket.socket]:
    control, agent_end = socket.socketpair()
    with agent_end:
        # In its own session it outlives a signal to the worker, and can then end its cases.
        process = subprocess.Popen(
            [sys.executable, "-P", "-c", _AGENT_SCRIPT, str(agent_end.fileno())],
            stdin=subprocess.PIPE,
            pass_fds=[agent_end.fileno()],
            start_new_session=True,
        )
    assert process.stdin
    with suppress(OSError), process.stdin:
        process.stdin.write(spec)
    return process, control
