"""The system calls that the observer watches, with their numbers on each architecture."""

import os
from typing import NamedTuple

AT_FDCWD = -100
AT_SYMLINK_NOFOLLOW = 0x100
AT_SYMLINK_FOLLOW = 0x400
AT_EMPTY_PATH = 0x1000

# Each call's number on x86-64 and on AArch64, which lacks the older forms. The filter tests them in this
# order, so the commonest come first.
NUMBERS: dict[str, tuple[int, int | None]] = {
    "openat": (257, 56),
    "newfstatat": (262, 79),
    "readlink": (89, None),
    "readlinkat": (267, 78),
    "access": (21, None),
    "faccessat": (269, 48),
    "faccessat2": (439, 439),
    "open": (2, None),
    "openat2": (437, 437),
    "creat": (85, None),
    "stat": (4, None),
    "lstat": (6, None),
    "statx": (332, 291),
    "statfs": (137, 43),
    "getdents": (78, None),
    "getdents64": (217, 61),
    "chdir": (80, 49),
    "execve": (59, 221),
    "execveat": (322, 281),
    "exit_group": (231, 94),
    "truncate": (76, 45),
    "rename": (82, None),
    "renameat": (264, 38),
    "renameat2": (316, 276),
    "link": (86, None),
    "linkat": (265, 37),
    "symlink": (88, None),
    "symlinkat": (266, 36),
    "mkdir": (83, None),
    "mkdirat": (258, 34),
    "mknod": (133, None),
    "mknodat": (259, 33),
    "rmdir": (84, None),
    "unlink": (87, None),
    "unlinkat": (263, 35),
    "chmod": (90, None),
    "fchmodat": (268, 53),
    "fchmodat2": (452, 452),
    "chown": (92, None),
    "lchown": (94, None),
    "fchownat": (260, 54),
    "utime": (132, None),
    "utimes": (235, None),
    "futimesat": (261, None),
    "utimensat": (280, 88),
    "connect": (42, 203),
    "bind": (49, 200),
    "listen": (50, 201),
    "sendto": (44, 206),
    "sendmsg": (46, 211),
    "sendmmsg": (307, 269),
    "mount": (165, 40),
    "move_mount": (429, 429),
    "chroot": (161, 51),
    "pivot_root": (155, 41),
    "setns": (308, 268),
    "open_by_handle_at": (304, 265),
    "io_uring_setup": (425, 425),
    # Not watched. Its number is needed to install the filter.
    "seccomp": (317, 277),
}
# For each machine, its column above and its AUDIT_ARCH.
_MACHINES = {"x86_64": (0, 0xC000003E), "aarch64": (1, 0xC00000B7)}


class Architecture(NamedTuple):
    """A machine's AUDIT_ARCH value, and its numbers for the watched system calls, by name."""

    audit: int
    numbers: dict[str, int]

    @property
    def elf_machine(self) -> int:
        """The `e_machine` of the architecture's ELF files."""
        return self.audit & 0xFFFF


def native_architecture() -> Architecture:
    """Return this machine's architecture. Raise `OSError` if the observer does not support it."""
    system = os.uname()
    if system.sysname != "Linux" or system.machine not in _MACHINES:
        raise OSError(0, "it needs Linux on x86-64 or AArch64")
    column, audit = _MACHINES[system.machine]
    numbers = {name: number for name, row in NUMBERS.items() if (number := row[column]) is not None}
    return Architecture(audit, numbers)
