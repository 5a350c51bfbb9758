"""The handlers of the system calls on sockets, which tell the job's own servers from outside ones.

A connection to a socket that the job did not bind is a `NETWORK` access, which keeps the task from being
cached. A test that starts a server and connects to it makes no such access.
"""

import os
import socket
import struct
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from harness.deps.observer import trace
from harness.deps.observer.caller import Arguments, Caller, Handler
from harness.deps.observer.processes import OpenScope
from harness.deps.observer.trace import lstat_stamp

# The C library looks up names and sends logs through these sockets on its own, so they do not count.
_SYSTEM_SERVICES = ("/run/nscd/", "/var/run/nscd/", "/dev/log", "/run/systemd/", "/run/gdm/userdb")
# The state in /proc/net of a TCP socket that is listening, and of a UDP socket that is not connected.
_WAITING = {"tcp": "0A", "udp": "07"}
_MMSGHDR_SIZE = 64


class Address(NamedTuple):
    """A socket address."""

    # `HOST:PORT`, or for a Unix socket its path, or `@` and its abstract name.
    text: str
    # Zero for a Unix socket.
    port: int = 0
    is_local: bool = True

    @property
    def identity(self) -> str | int:
        """The key that matches a `connect` to a `bind`: the port, or a Unix socket's name."""
        return self.port or self.text


def _parse_address(raw: bytes) -> Address | None:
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


class SocketCalls:
    """Handles the calls that bind, connect and send to an address."""

    def __init__(self, caller: Caller) -> None:
        self._caller = caller
        self.begin_job()

    def begin_job(self) -> None:
        # The scope that bound each socket, by its inode and by its address.
        self._binders: dict[str, OpenScope] = {}
        self._bound: dict[str | int, OpenScope] = {}
        # The scope that was found to serve each address, so that /proc/net is read once for it.
        self._servers: dict[str | int, OpenScope] = {}
        # Addresses at which nothing listened yet. A job often polls for a server that it has just started.
        self._unanswered: dict[tuple[Address, OpenScope], None] = {}

    def end_job(self) -> None:
        """Record a `NETWORK` access for each local address that the job tried in vain and never bound.

        Another program may be listening there next time.
        """
        for address, scope in self._unanswered:
            if address.identity not in self._bound:
                scope.accesses.extend(self._caller.table.add((trace.NETWORK, address.text, (), False)))

    def handlers(self) -> dict[str, Handler]:
        """Return the handlers by system call name. In each, `a` is the call's arguments."""
        return {
            "bind": lambda a: self._bind(a[0], self._address(a[1], a[2])),
            "listen": lambda a: self._bind(a[0], None),
            "connect": lambda a: self._connect(a[1], a[2]),
            "sendto": lambda a: self._connect(a[4], a[5]),
            "sendmsg": lambda a: self._send_messages(a, 1),
            "sendmmsg": lambda a: self._send_messages(a, a[2] & 0x7FF),
        }

    def _address(self, pointer: int, size: int) -> Address | None:
        """Return the address in the caller's memory, with a path resolved, or None if it does not count."""
        address = _parse_address(self._caller.read(pointer, min(size & 0xFFFFFFFF, 128)))
        if address and address.is_local and not address.port and not address.text.startswith("@"):
            path = self._caller.absolute(address.text)
            return (
                None if path.startswith(_SYSTEM_SERVICES) else Address(self._caller.resolve(path, True).path)
            )
        return address

    def _bind(self, descriptor: int, address: Address | None) -> None:
        caller = self._caller
        if address and address.text.startswith("/"):
            if lstat_stamp(address.text):
                return  # It is going to fail.
            caller.add(caller.table.record_change(trace.REPLACE, address.text, ()))
        link = os.readlink(f"/proc/{caller.thread}/fd/{descriptor & 0xFFFFFFFF}")
        self._binders[link.removeprefix("socket:[").removesuffix("]")] = caller.scope
        if address:
            self._bound[address.identity] = caller.scope

    def _connect(self, pointer: int, size: int) -> None:
        caller, address = self._caller, self._address(pointer, size) if pointer else None
        if address is None or (address.text[0] == "/" and not caller.lookup(trace.TYPE, address.text).stamp):
            return
        caller.process.may_block = True
        server = self._server_at(address) if address.is_local else None
        if server is None:
            caller.add(caller.table.add((trace.NETWORK, address.text, (), False)))
        elif server is not caller.scope and server.role == trace.COMMAND:
            server.role = trace.ORPHANS  # It serves other scopes, so what it reads counts for all of them.

    def _send_messages(self, arguments: Arguments, count: int) -> None:
        for number in range(count):
            if len(header := self._caller.read(arguments[1] + number * _MMSGHDR_SIZE, 12)) == 12:
                self._connect(*struct.unpack("QI", header))

    def _server_at(self, address: Address) -> OpenScope | None:
        """Return the scope that serves a local address, or None if something outside the job does."""
        if address.text.startswith("/"):
            return self._bound.get(address.text)
        if address.identity not in self._servers:
            inodes = set(_listeners(self._caller.thread, address))
            if not inodes:
                self._unanswered[address, self._caller.scope] = None
                return self._caller.scope
            if not inodes <= self._binders.keys():
                return None
            self._servers[address.identity] = self._binders[inodes.pop()]
        return self._servers[address.identity]


def _listeners(thread: int, address: Address) -> Iterator[str]:
    """Yield the inodes of the sockets that receive what is sent to a local address. See proc_net(5)."""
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
