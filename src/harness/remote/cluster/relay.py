"""The functions that Dask's workers call: they forward requests to an agent, a process that serves one run.

A worker outlives many runs and many edits, so this module imports nothing else of the harness.

An agent gets the run's spec on standard input, and a control socket. Each message on that socket is one byte:
`b` is a heartbeat, and `r` is a request, which comes with the descriptor of a new socket. The request is
written to the new socket and the reply is read from it, each until the end of the stream. Closing the control
socket stops the agent.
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
root = bytecode.set_up_main_process(os.getcwd())
from harness.remote.cluster.agent import main
main(root, int(sys.argv[1]))
"""

# Each run's agent and control socket. Dask's tasks have nowhere else to keep state between calls.
_agents: dict[str, tuple[subprocess.Popen[bytes], socket.socket]] = {}
_lock = threading.Lock()


def send_request(run: str, spec: bytes, request: bytes) -> bytes:
    """Send a request to the run's agent, starting it if need be, and return the reply.

    The reply is empty if the agent died.
    """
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
    """Tell the run's agent that the run is alive. An agent that hears nothing for a while exits."""
    with suppress(KeyError, OSError):
        _agents[run][1].send(_HEARTBEAT, socket.MSG_DONTWAIT)


def stop_agent(run: str) -> None:
    """Stop the run's agent, and forget the agents of earlier runs that have exited."""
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
        # In its own session the agent survives a signal to the worker, and can then end its cases.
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
