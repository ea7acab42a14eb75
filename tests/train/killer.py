"""Runs one `train` command again and again, with a SIGKILL at each moment named, and then to its end.

A moment is a pattern for a change to a file. Each attempt is a fork, so the libraries load only once.
"""

import os
import signal
import sys
from fnmatch import fnmatch

import dispatchlab.train.stages.curriculum_run  # noqa: F401
from dispatchlab.cli import main

CHANGES = {"open", "os.mkdir", "os.remove", "os.rename", "os.rmdir"}


def attempt(arguments, folder, moment):
    def kill_when_due(event, details):
        writes = event in CHANGES and (event != "open" or details[2] & (os.O_WRONLY | os.O_RDWR))
        if writes and fnmatch(f"{event} {details[0]}", moment):
            os.kill(os.getpid(), signal.SIGKILL)

    if (child := os.fork()) == 0:
        sys.addaudithook(kill_when_due)
        main(["train", *arguments, "--output-dir", folder])
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


if __name__ == "__main__":
    moments, folder, *arguments = sys.argv[1:]
    for moment in moments.split(","):
        assert attempt(arguments, folder, moment) == -signal.SIGKILL, f"never came to {moment}"
    assert attempt(arguments, folder, "never") == 0
