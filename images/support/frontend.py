"""Runs pip in this process, and sends its hooks to backend.py, which has the target's Python."""

from __future__ import annotations

import importlib
import json
import os
import socket
import subprocess
import sys
import sysconfig
import types
from typing import Any

from images import wire
from images.steps.backend import restart_temporary_names

PYTHON = "/env/bin/python"


class Backend:
    """The process of backend.py. Start it early, so that it imports while other work goes on."""

    def __init__(self) -> None:
        self.channel, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        with theirs:
            command = [
                PYTHON,
                "-B",
                "/scripts/images/start.py",
                "steps.backend",
                str(theirs.fileno()),
            ]
            self.process = subprocess.Popen(command, pass_fds=[theirs.fileno()])

    def start(self, command: list[str], cwd: str = "", env: Any = None, output: int = 2) -> None:
        request = json.dumps([command, cwd or os.getcwd(), env or dict(os.environ)])
        socket.send_fds(self.channel, [request.encode()], [output])

    def wait(self) -> int:
        """Return the exit status of what was started last."""
        return int(self.channel.recv(100) or self.process.wait() or 1)


class Hook:
    """Replaces the Popen through which pip would run a hook."""

    def __init__(self, backend: Backend, command: list[str], cwd: str, env: Any) -> None:
        reading, writing = os.pipe()
        backend.start(command[1:], cwd, env, writing)
        os.close(writing)
        self.backend = backend
        self.stdin = open(os.devnull, "w")  # noqa: SIM115
        self.stdout = open(reading, errors="backslashreplace")  # noqa: SIM115

    def wait(self) -> int:
        self.returncode = self.backend.wait()
        return self.returncode


class Pip:
    """The lock pins this pip by hash, so its insides are known."""

    def __init__(self, backend: Backend, args: wire.BuildArgs) -> None:
        sys.path.insert(0, "/pip")
        # Before Python 3.10 it would import distutils, which the native one lacks.
        vars(sysconfig)["_PIP_USE_SYSCONFIG"] = True
        for name in ("cli.main", "commands.wheel", "resolution.resolvelib.resolver"):
            importlib.import_module(f"pip._internal.{name}")

        def popen(command: Any, **options: Any) -> Any:
            if len(command) == 4 and command[1].endswith("_in_process.py"):
                return Hook(backend, command, options["cwd"], options["env"])
            return subprocess.Popen(command, **options)

        changed = types.SimpleNamespace(**{**vars(subprocess), "Popen": popen})
        vars(sys.modules["pip._internal.utils.subprocess"])["subprocess"] = changed
        if args["skip_metadata_hook"]:
            self._skip_metadata_hook(args["name"], args["version"])

    def _skip_metadata_hook(self, name: str, version: str) -> None:
        """Spare the build a run of its setup.py, as `python -m build` does.

        pip wants only a name and a version from that hook. The host checks the wheel's metadata.
        """
        hooks = sys.modules["pip._internal.utils.misc"].ConfiguredBuildBackendHookCaller
        build_wheel = hooks.build_wheel

        def write_metadata(_: object, folder: str) -> str:
            dist_info = f"{name.replace('-', '_')}-{version}.dist-info"
            os.mkdir(f"{folder}/{dist_info}")
            with open(f"{folder}/{dist_info}/METADATA", "w") as file:
                file.write(f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n")
            return dist_info

        def build_without_it(caller: object, wheel_directory: str, **_: object) -> Any:
            return build_wheel(caller, wheel_directory)

        hooks.prepare_metadata_for_build_wheel = write_metadata
        hooks.build_wheel = build_without_it

    def run(self, arguments: list[str]) -> int:
        restart_temporary_names()
        sys.argv[:] = ["pip", *arguments]
        return int(sys.modules["pip._internal.cli.main"].main(arguments))
