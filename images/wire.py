"""A container's only ways in and out: its arguments in a file, and JSON lines on stdout.

builder/sandbox/replies.py has a model of each kind of line.
"""

from __future__ import annotations

import json
import os
import sys

TYPE_CHECKING = False  # builder is not installed in the container
if TYPE_CHECKING:
    from builder.sandbox.script_args import *  # noqa: F403

ROOT = "/tmp/build"  # of all that a build writes

# Everything else that this process or its children print belongs in the log.
_channel = os.fdopen(os.dup(1), "wb")
os.dup2(2, 1)


def run(script: str) -> None:
    """Call a script's `main` with its arguments."""
    with open("/in/args.json") as file:
        args = json.load(file)
    __import__(f"images.{script}", fromlist=["main"]).main(args)
    os._exit(0)  # tearing an interpreter down is slow under QEMU


def hide_scripts() -> None:
    """Make way for a package's own code, which may have a module named `images` too."""
    sys.path.remove("/scripts")
    for name in [name for name in sys.modules if name.partition(".")[0] == "images"]:
        del sys.modules[name]


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def send(kind: str, **fields: object) -> None:
    _channel.write(json.dumps([kind, fields]).encode() + b"\n")
    _channel.flush()


def send_file(path: str, *, is_compile_cache: bool = False) -> None:
    name, size = os.path.basename(path), os.path.getsize(path)
    with open(path, "rb") as file:
        send("SentFile", name=name, size=size, is_compile_cache=is_compile_cache)
        while chunk := file.read(1 << 20):
            _channel.write(chunk)
    _channel.flush()
