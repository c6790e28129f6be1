"""The container's only way out: JSON lines on stdout, some followed by a file's bytes."""

import json
import os
import shutil
import sys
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


def send_file(path: str) -> None:
    with open(path, "rb") as file:
        send(file=os.path.basename(path), size=os.fstat(file.fileno()).st_size)
        shutil.copyfileobj(file, _channel, 1 << 20)
    _channel.flush()
