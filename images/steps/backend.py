"""Runs the build backend's hooks on the target's own Python, when build.py asks for them.

Each runs in a fork of this process. Under QEMU, most of a small build would go on translating and
importing the same code for each hook. A fork keeps both, and starts from the same state every time.
"""

from __future__ import annotations

import atexit
import contextlib
import gc
import importlib
import json
import os
import runpy
import socket
import sys
import threading
import traceback
from typing import Any

from images import wire
from images.wire import ROOT

# Temporary names can end up in a wheel, so this number must never change.
FIRST_TEMPORARY_NAME = 0x52E3A79D
# What nearly every backend imports.
COMMON = (
    *("base64", "email.message", "email.parser", "hashlib", "inspect", "logging", "platform"),
    *("subprocess", "tempfile", "zipfile"),
)
# What any setuptools build imports before or apart from the package's own choices.
SETUPTOOLS = (
    "setuptools.build_meta",
    "setuptools.command.egg_info",
    "setuptools.command.dist_info",
    "setuptools.config.pyprojecttoml",
    "setuptools.command.bdist_wheel",
)


def preload(modules: Any) -> None:
    gc.disable()
    for module in modules:
        with contextlib.suppress(Exception):  # the hook will meet it again, and report it
            importlib.import_module(module)
    gc.freeze()
    gc.enable()


def restart_temporary_names() -> None:
    importlib.import_module("tempfile")
    sys.modules["_builder_hooks"].count_temporary_names(FIRST_TEMPORARY_NAME)


def load_backend(args: wire.BuildArgs) -> Any:
    """Import the project's build backend."""
    sys.path[:0] = [os.path.abspath(path) for path in args["backend_path"]]
    sys.argv[:] = ["setup.py"]
    module, _, attributes = args["backend"].partition(":")
    found = importlib.import_module(module)
    for attribute in filter(None, attributes.split(".")):
        found = getattr(found, attribute)
    return found


def ask_requirements(args: wire.BuildArgs) -> None:
    kind = "sdist" if args["product"] == "sdist" else "wheel"
    hook = getattr(load_backend(args), f"get_requires_for_build_{kind}", None)
    requires = [str(item) for item in hook(args["config_settings"] or None)] if hook else []
    with open(f"{ROOT}/requires.json", "w") as file:
        json.dump(requires, file)


def ask_metadata(args: wire.BuildArgs) -> None:
    """Have the backend write the metadata, if it can do so without building the wheel."""
    if hook := getattr(load_backend(args), "prepare_metadata_for_build_wheel", None):
        hook(f"{ROOT}/out", args["config_settings"] or None)


def leave_uncompressed(folder: str) -> None:
    """Have tarfile skip gzip in a folder. That is slow emulated, and the sdist is packed anew."""
    tarfile: Any = importlib.import_module("tarfile")
    usual = tarfile.open

    def open_tar(name: Any = None, mode: str = "r", *more: Any, **options: Any) -> Any:
        is_the_sdist = mode == "w|gz" and str(name).startswith(folder) and not options
        return usual(name, "w|" if is_the_sdist else mode, *more, **options)

    tarfile.open = open_tar


def ask_sdist(args: wire.BuildArgs) -> None:
    # An unpacked sdist has this file. Other backends may read the version there; maturin would
    # pack it, and then refuse to add its own.
    if args["backend"] == "maturin" and os.path.isfile("PKG-INFO"):
        os.unlink("PKG-INFO")
    leave_uncompressed(f"{ROOT}/out/")
    name = load_backend(args).build_sdist(f"{ROOT}/out", args["config_settings"] or None)
    os.rename(f"{ROOT}/out/{name}", f"{ROOT}/made.tar.gz")


QUESTIONS = {"requirements": ask_requirements, "metadata": ask_metadata, "sdist": ask_sdist}


def run(args: wire.BuildArgs, output: int, command: list[str], cwd: str, environment: Any) -> None:
    """Ask one of the QUESTIONS, or run pip's own script for a hook."""
    os.dup2(output, 1)
    os.dup2(output, 2)
    os.close(output)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(environment)
    wire.hide_scripts()
    if command[0] in QUESTIONS:
        QUESTIONS[command[0]](args)
    else:
        sys.argv[:] = command
        runpy.run_path(command[0], run_name="__main__")


def run_and_exit(*request: Any) -> None:
    """End this fork as an interpreter of its own would end, but without tearing it down."""
    status: Any = 1
    try:
        run(*request)
        status = 0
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


def main(args: wire.BuildArgs) -> None:
    channel = socket.socket(fileno=int(sys.argv[2]))
    preload(COMMON)
    restart_temporary_names()
    if args["backend"].startswith("setuptools.build_meta") and not args["backend_path"]:
        preload(SETUPTOOLS)
    while True:
        request, outputs, _, _ = socket.recv_fds(channel, 1 << 20, 1)
        if not request:
            return
        if not (child := os.fork()):
            channel.close()
            run_and_exit(args, *outputs, *json.loads(request))
        os.close(outputs[0])
        channel.send(b"%d" % os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
