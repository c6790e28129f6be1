"""Runs the real command in a process of its own, forked from one that has imported builder.

The tests run a thousand commands, and importing would take most of each one's time.
"""

import multiprocessing
import os
import subprocess
import sys
import tempfile
from pathlib import Path

_SERVER = multiprocessing.get_context("forkserver")
_SERVER.set_forkserver_preload(["tests.support.preload", __name__])


def _main(arguments, cwd, env, folder):
    from builder.cli import main

    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    for descriptor in (1, 2):
        os.dup2(os.open(f"{folder}/{descriptor}", os.O_WRONLY | os.O_CREAT), descriptor)
    sys.exit(main(arguments))


def run(arguments, cwd, env):
    with tempfile.TemporaryDirectory() as folder:
        process = _SERVER.Process(target=_main, args=[arguments, cwd, env, folder])
        process.start()
        process.join()
        printed = (Path(folder, name).read_text() for name in "12")
        return subprocess.CompletedProcess(arguments, process.exitcode, *printed)
