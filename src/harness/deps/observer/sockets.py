"""Tells a connection to one of a job's own sockets from a connection to the outside."""

import os
import socket
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from harness.deps.observer.processes import OpenScope

# The C library asks these for names and sends logs to them, with or without a program's knowledge.
_SYSTEM_SERVICES = ("/run/nscd/", "/var/run/nscd/", "/dev/log", "/run/systemd/", "/run/gdm/userdb")
# The state of a socket that is listening, or is bound and not connected.
_WAITING = {"tcp": "0A", "udp": "07"}


class Address(NamedTuple):
    # As people write it. A Unix socket has its path, or `@` and its abstract name.
    text: str
    # Zero for a Unix socket.
    port: int = 0
    is_local: bool = True

    @property
    def identity(self) -> str | int:
        return self.port or self.text


def parse_address(raw: bytes) -> Address | None:
    """Return the address in a `struct sockaddr`, or None if it reaches no other process."""
    family, port = int.from_bytes(raw[:2], "little"), int.from_bytes(raw[2:4], "big")
    if family == socket.AF_UNIX:
        name = b"@" + raw[3:].rstrip(b"\0") if raw[2:3] == b"\0" else raw[2:].partition(b"\0")[0]
        return Address(os.fsdecode(name)) if name else None
    if family in (socket.AF_INET, socket.AF_INET6) and len(raw) >= (8 if family == socket.AF_INET else 24):
        host = socket.inet_ntop(family, raw[4:8] if family == socket.AF_INET else raw[8:24])
        is_local = host.removeprefix("::ffff:").startswith(("127.", "0.0.0.0")) or host in ("::", "::1")
        # `getaddrinfo` connects to port 0, to learn which route it would take.
        return (
            Address(f"[{host}]:{port}" if ":" in host else f"{host}:{port}", port, is_local) if port else None
        )
    return None if family in (socket.AF_UNSPEC, socket.AF_NETLINK) else Address(f"family {family}", 0, False)


def is_system_service(path: str) -> bool:
    return path.startswith(_SYSTEM_SERVICES)


class Sockets:
    """The sockets of one job."""

    def __init__(self) -> None:
        self._binders: dict[str, OpenScope] = {}
        self._bound: dict[str | int, OpenScope] = {}
        self._servers: dict[str | int, OpenScope] = {}
        # Nothing listened there yet. A job often polls for a server that it has just started.
        self._unanswered: dict[tuple[Address, OpenScope], None] = {}

    def bind(self, thread: int, descriptor: int, address: Address | None, scope: OpenScope) -> None:
        inode = os.readlink(f"/proc/{thread}/fd/{descriptor}").removeprefix("socket:[").removesuffix("]")
        self._binders[inode] = scope
        if address:
            self._bound[address.identity] = scope

    def connect(self, thread: int, address: Address, scope: OpenScope) -> OpenScope | None:
        """Return the scope that serves the address, or None if that is something outside the job."""
        if not address.is_local or address.identity in self._servers:
            return self._servers[address.identity] if address.is_local else None
        if address.text.startswith("/"):  # Binding a path fails if it exists, and then it is not on record.
            return self._bound.get(address.text)
        inodes = set(_listeners(thread, address))
        if not inodes:
            self._unanswered[address, scope] = None
            return scope
        if not inodes <= self._binders.keys():
            return None
        self._servers[address.identity] = self._binders[inodes.pop()]
        return self._servers[address.identity]

    def never_answered(self) -> list[tuple[Address, OpenScope]]:
        """Return the addresses that were tried in vain, and at which another program may yet listen."""
        return [
            (address, scope) for address, scope in self._unanswered if address.identity not in self._bound
        ]


def _listeners(thread: int, address: Address) -> Iterator[str]:
    """Yield the inodes of the sockets that take what is sent to a local address. See proc_net(5)."""
    for table in ("tcp", "tcp6", "udp", "udp6") if address.port else ("unix",):
        with (
            suppress(FileNotFoundError),
            open(f"/proc/{thread}/net/{table}", errors="surrogateescape") as file,
        ):
            for row in map(str.split, file):
                if table == "unix":
                    # An accepted socket shows its listener's name too, but as connected.
                    if " ".join(row[7:]).rstrip("@") == address.text and row[5] == "01":
                        yield row[6]
                elif row[1].endswith(f":{address.port:04X}") and row[3] == _WAITING[table[:3]]:
                    yield row[9]
