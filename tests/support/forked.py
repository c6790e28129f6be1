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


def _main(arguments, cwd, env, outputs):
    from builder.cli import main

    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    for descriptor, path in enumerate(outputs, 1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND), descriptor)
    sys.exit(main(arguments))


class Process:
    """The part of subprocess.Popen that the tests use. `outputs` are paths for stdout and stderr."""

    def __init__(self, arguments, cwd, env, outputs):
        self._process = _SERVER.Process(target=_main, args=[arguments, cwd, env, outputs])
        self._process.start()
        self.kill, self.terminate = self._process.kill, self._process.terminate

    def send_signal(self, number):
        os.kill(self._process.pid, number)

    def poll(self):
        return self._process.exitcode

    def wait(self, timeout=None):
        self._process.join(timeout)
        return self._process.exitcode


def run(arguments, cwd, env):
    with tempfile.TemporaryDirectory() as folder:
        outputs = Path(folder, "stdout"), Path(folder, "stderr")
        status = Process(arguments, cwd, env, outputs).wait()
        return subprocess.CompletedProcess(arguments, status, *map(Path.read_text, outputs))
