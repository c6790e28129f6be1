"""The container's only way out: JSON lines on stdout, some followed by a file's bytes."""

from __future__ import annotations

import json
import os
import sys

TYPE_CHECKING = False  # importing typing is slow under QEMU
if TYPE_CHECKING:
    from typing import Any

# Everything else that this process or its children print belongs in the log.
_channel = os.fdopen(os.dup(1), "wb")
os.dup2(2, 1)


def plan() -> Any:
    with open("/in/plan.json") as file:
        return json.load(file)


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def send(**message: object) -> None:
    _channel.write(json.dumps(message).encode() + b"\n")
    _channel.flush()


def send_file(path: str, kind: str = "file") -> None:
    with open(path, "rb") as file:
        send(**{kind: os.path.basename(path)}, size=os.fstat(file.fileno()).st_size)
        while chunk := file.read(1 << 20):
            _channel.write(chunk)
    _channel.flush()
