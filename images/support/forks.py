"""Runs pip and the backend's hooks in forks of this process, not in new interpreters.

Under QEMU most of a small build is spent translating and importing the same code again: once
for pip and once for each hook. A fork keeps both, and starts from the same state every time.
"""

import atexit
import contextlib
import gc
import importlib
import json
import os
import runpy
import socket
import subprocess
import sys
import threading
import traceback
import types
from collections.abc import Callable
from typing import Any

from images import wire

# What any setuptools build imports before or apart from the package's own choices.
SETUPTOOLS = (
    "setuptools.build_meta",
    "setuptools.command.egg_info",
    "setuptools.command.dist_info",
    "setuptools.config.pyprojecttoml",
    "setuptools.command.bdist_wheel",
)
SHARED = ("email.message", "email.parser", "inspect", "logging", "platform", "tempfile", "zipfile")


def preload(modules: Any) -> None:
    gc.disable()
    for module in modules:
        with contextlib.suppress(Exception):  # the hook will meet it again, and report it
            importlib.import_module(module)
    gc.freeze()
    gc.enable()


def fork(work: Callable[[], object]) -> int:
    child = os.fork()
    if child:
        return child
    status: Any = 1
    try:
        wire.hide_scripts()
        status = work()
    except SystemExit as stop:
        status = stop.code
    except BaseException:
        traceback.print_exc()
    finally:
        if not isinstance(status, (int, type(None))):
            print(status, file=sys.stderr)
            status = 1
        with contextlib.suppress(Exception):
            threading._shutdown()  # type: ignore[attr-defined]
            atexit._run_exitfuncs()
            sys.stdout.flush()
            sys.stderr.flush()
        os._exit(status or 0)


def wait(child: int) -> int:
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


class Hook:
    """Replaces the Popen through which pip would run a hook. The lock pins that pip by hash."""

    def __init__(self, channel: socket.socket, command: Any, cwd: str, env: Any) -> None:
        reading, writing = os.pipe()
        socket.send_fds(channel, [json.dumps([command, cwd, env]).encode()], [writing])
        os.close(writing)
        self.channel = channel
        self.stdin = open(os.devnull, "w")  # noqa: SIM115
        self.stdout = open(reading, errors="backslashreplace")  # noqa: SIM115

    def wait(self) -> int:
        self.returncode = int(self.channel.recv(100))
        return self.returncode


class Pip:
    """Starts importing pip at once, on another core, and runs it when told to."""

    def __init__(self) -> None:
        self.channel, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self.process = fork(lambda: self._pip(theirs))
        theirs.close()

    def _pip(self, channel: socket.socket) -> object:
        self.channel.close()
        sys.path.insert(0, "/pip")
        resolver = "pip._internal.resolution.resolvelib.resolver"
        preload(("pip._internal.cli.main", "pip._internal.commands.wheel", resolver))

        def popen(command: Any, **options: Any) -> Any:
            if len(command) == 4 and command[1].endswith("_in_process.py"):
                return Hook(channel, command, options["cwd"], options["env"])
            return subprocess.Popen(command, **options)

        module = types.SimpleNamespace(**{**vars(subprocess), "Popen": popen})
        vars(sys.modules["pip._internal.utils.subprocess"])["subprocess"] = module
        request = channel.recv(1 << 20)
        if not request:  # the build failed before it came to pip
            return 0
        arguments, cwd, environment = json.loads(request)
        os.chdir(cwd)
        os.environ.update(environment)
        sys.argv[:] = ["pip", *arguments]
        return sys.modules["pip._internal.cli.main"].main(arguments)

    def run(self, arguments: Any) -> int:
        self.channel.send(json.dumps([arguments, os.getcwd(), dict(os.environ)]).encode())
        while True:
            request, descriptors, _, _ = socket.recv_fds(self.channel, 1 << 20, 1)
            if not request:
                return wait(self.process)
            child = fork(lambda: self._hook(descriptors[0], *json.loads(request)))  # noqa: B023
            os.close(descriptors[0])
            self.channel.send(b"%d" % wait(child))

    def _hook(self, output: int, command: Any, cwd: str, environment: Any) -> None:
        self.channel.close()
        os.dup2(output, 1)
        os.dup2(output, 2)
        os.close(output)
        os.chdir(cwd)
        os.environ.clear()
        os.environ.update(environment)
        sys.argv[:] = command[1:]
        runpy.run_path(command[1], run_name="__main__")
