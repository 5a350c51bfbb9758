"""The channel between the harness and a supervisor. Each message has its length before it.

The supervisor speaks first, with the reason why it cannot observe, or else with an empty message. After that,
an empty request ends the job and is answered with the trace. Any other holds the paths to hide from the
next job.
"""

import socket
import struct

_LENGTH = struct.Struct("q")


def send_message(channel: socket.socket, content: bytes) -> None:
    channel.sendall(_LENGTH.pack(len(content)) + content)


def receive_message(channel: socket.socket) -> bytes:
    """Raise `EOFError` if the other end is gone."""
    return _receive(channel, _LENGTH.unpack(_receive(channel, _LENGTH.size))[0])


def _receive(channel: socket.socket, size: int) -> bytes:
    content = b""
    while len(content) < size:
        if not (part := channel.recv(size - len(content), socket.MSG_WAITALL)):
            raise EOFError
        content += part
    return content
