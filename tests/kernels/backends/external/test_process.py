"""The child process that holds other people's code."""

import subprocess
import sys

ORPHANED = """
import os, time
from kernels.backends.external.process import KernelProcess

parent = os.getpid()

def wait_until_orphaned():
    while os.getppid() == parent:
        time.sleep(0.01)

os.register_at_fork(after_in_parent=lambda: os._exit(0), after_in_child=wait_until_orphaned)
KernelProcess(lambda note: print("began", flush=True), 60).start()
"""


def test_a_child_whose_parent_died_at_the_fork_starts_nothing():
    done = subprocess.run([sys.executable, "-c", ORPHANED], capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
