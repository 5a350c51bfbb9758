"""The channel between the harness and a supervisor: a Unix socket that carries length-prefixed messages.

A message is a native 8-byte length and that many bytes. The supervisor sends the first: the reason why it
cannot observe, or an empty message if it can. After that, the harness sends requests:

| Request                     | Meaning                            | Reply                  |
|-----------------------------|------------------------------------|------------------------|
| empty                       | The job has ended                  | The marshalled `Trace` |
| a marshalled list of paths  | Hide these from the next job       | None                   |
"""

import socket
import struct

_LENGTH = struct.Struct("q")


def send_message(channel: socket.socket, content: bytes) -> None:
    """Send one message."""
    channel.sendall(_LENGTH.pack(len(content)) + content)


def receive_message(channel: socket.socket) -> bytes:
    """Wait for one message, and return it. Raise `EOFError` if the other end has closed."""
    return _receive(channel, _LENGTH.unpack(_receive(channel, _LENGTH.size))[0])


def _receive(channel: socket.socket, size: int) -> bytes:
    content = b""
    while len(content) < size:
        if not (part := channel.recv(size - len(content), socket.MSG_WAITALL)):
            raise EOFError
        content += part
    return content
