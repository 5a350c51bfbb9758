"""Sees what a process tree does to files and sockets, through Linux's seccomp user notification.

The kernel holds each watched system call until a supervisor process has looked at the path and let it go on.
The supervisor starts for every job slot, so this package imports little.
"""
