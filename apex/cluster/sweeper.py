"""A program: once its input closes, it ends the processes that run in Ray's private folder, and removes that.

When the driver that started Ray is killed, Ray's agents go on trying to report that to a server that died with it.
"""

import os
import shutil
import sys
from contextlib import suppress

import psutil


def sweep(folder: str) -> None:
    """Kill the processes whose current folder is this one, and remove it."""
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.cwd() == folder:
                process.kill()
    shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    sys.stdin.read()
    sweep(os.path.realpath(sys.argv[1]))
