"""Ends processes and removes a folder once their owner is gone, even if it went by SIGKILL.

The janitor is a process that reads process ids from a pipe. However its owner ends, the system closes the pipe.
"""

import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil


class Janitor:
    def __init__(self, folder: Path) -> None:
        # In its own session, so that a signal to the owner's process group spares it.
        self._process = subprocess.Popen(
            [sys.executable, "-P", __file__, folder], stdin=subprocess.PIPE, bufsize=0, start_new_session=True
        )

    def watch(self, pid: int) -> None:
        assert self._process.stdin
        self._process.stdin.write(b"%d\n" % pid)

    def clean_up(self) -> None:
        """Clean up now, and wait for it."""
        self._process.communicate()


def _serve(folder: str) -> None:
    # A psutil.Process remembers its start time, so a reused id is never struck.
    processes = []
    for line in sys.stdin:
        with suppress(psutil.NoSuchProcess):
            processes.append(psutil.Process(int(line)))
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    psutil.wait_procs(processes, timeout=2)
    shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    _serve(sys.argv[1])
