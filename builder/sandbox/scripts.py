"""Runs one of the scripts in images/ and reads its reply, which is never trusted."""

import contextlib
import functools
import json
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

from builder import files
from builder.errors import MachineError
from builder.keys import key_of
from builder.model.causes import Cause
from builder.model.recipe import Limits
from builder.model.target import IMAGES, Target
from builder.sandbox.engine import Engine, Exit, LimitReached, Run, Sink
from builder.sandbox.plans import Plan
from builder.sandbox.process_lock import ProcessLock
from builder.text import one_line
from builder.upstream.cache import Cache

MAX_MESSAGES = 4 << 20
_ENVIRONMENT = {"HOME": "/tmp", "LANG": "C.UTF-8", "PYTHONHASHSEED": "0"}
# It ends with _exit, since tearing an interpreter down is slow under QEMU.
_START = "import os, sys; sys.path[0] = '/kit'; exec(open(sys.argv[1]).read()); os._exit(0)"


@dataclass
class Reply:
    """All that a script sent back."""

    exit: Exit = field(default_factory=lambda: Exit(0))
    messages: list[dict[str, Any]] = field(default_factory=list)
    filenames: list[str] = field(default_factory=list)  # as claimed; never used as a path

    def values(self, key: str) -> list[Any]:
        return [message[key] for message in self.messages if key in message]


class Receiver:
    """Splits the stream into messages, at most one file, and a compile cache. Each is bounded."""

    def __init__(
        self,
        output: IO[bytes],
        cache: IO[bytes],
        limits: Limits,
        on_message: Callable[[dict[str, Any]], None],
    ) -> None:
        self.reply = Reply()
        self.output, self.cache, self.limits, self.on_message = output, cache, limits, on_message
        self.destination = output  # of the `remaining` bytes
        self.line = bytearray()
        self.remaining = 0
        self.text = 0

    def __call__(self, chunk: bytes) -> None:
        while chunk:
            if self.remaining:
                part, chunk = chunk[: self.remaining], chunk[self.remaining :]
                self.destination.write(part)
                self.remaining -= len(part)
                continue
            part, newline, chunk = chunk.partition(b"\n")
            self.line += part
            self.text += len(part) + 100 * len(newline)
            if self.text > MAX_MESSAGES:
                raise LimitReached(Cause.LOG_LIMIT)
            if newline:
                self._message(bytes(self.line))
                self.line.clear()

    def _message(self, line: bytes) -> None:
        message = None
        with contextlib.suppress(ValueError, RecursionError):
            message = json.loads(line)
        if not isinstance(message, dict):
            return
        size = message.get("size")
        if "file" in message:
            room = self.limits.wheel
            if self.reply.filenames or not isinstance(size, int) or not 0 <= size <= room:
                raise LimitReached(Cause.WRONG_WHEEL)
            self.reply.filenames.append(str(message["file"]))
            self.destination, self.remaining = self.output, size
        elif "cache" in message:
            if not isinstance(size, int) or not 0 <= size <= self.limits.disk - self.cache.tell():
                raise LimitReached(Cause.DISK_LIMIT)
            self.destination, self.remaining = self.cache, size
        else:
            self.reply.messages.append(message)
            self.on_message(message)


@functools.cache
def script_files() -> dict[str, str]:
    """Read the scripts, by file name."""
    shims = (IMAGES / name for name in ("shim.sh", "compile_cache.sh", "rust.sh"))
    paths = sorted([*IMAGES.glob("*.py"), *shims])
    return {path.name: path.read_text() for path in paths}


class Scripts:
    def __init__(self, engine: Engine, cache: Cache, process: ProcessLock) -> None:
        self._engine, self._cache, self._process = engine, cache, process

    def _folder(self) -> Path:
        """Copy images/ to the cache, since the installed one may be unreadable to other users."""

        def make(root: Path) -> None:
            for name, text in script_files().items():
                (root / name).write_text(text)
                (root / name).chmod(0o755)

        return self._cache.tree(f"kit-{key_of(script_files())}", make)

    def run(
        self,
        script: str,
        target: Target,
        image: str,
        plan: Plan | None,
        *,
        log: Sink,
        limits: Limits,
        mounts: Mapping[str, Path] | None = None,
        environment: Mapping[str, str] | None = None,
        output: Path | None = None,
        cache: Path | None = None,
        on_message: Callable[[dict[str, Any]], None] = lambda message: None,
        interpreter: Sequence[str] = (),
        weight: int = 1,
    ) -> Reply:
        """Run images/<script>.py. The one file that it may send is written to `output`.

        Its compile cache is written to `cache`. `interpreter` is a command to use in place of the
        target's Python.
        """
        # Only builds and tests run in an environment. Elsewhere, -S keeps .pth files out.
        python = [*(interpreter or [target.python]), "-S"]
        if "/env" in (mounts or {}):
            python = ["/env/bin/python"]
        with self._process.scratch() as scratch:
            files.write(scratch / "plan.json", json.dumps(plan))
            run = Run(
                image,
                [*python, "-B", "-c", _START, f"/kit/{script}.py"],
                {"/kit": self._folder(), "/in/plan.json": scratch / "plan.json", **(mounts or {})},
                {**_ENVIRONMENT, **(target.image_environment or {}), **(environment or {})},
                limits,
                role=script,
                inherits_environment=bool(target.image) and target.image_environment is None,
                weight=weight,
            )
            with (
                files.replacing(output or scratch / "output") as file,
                (cache or scratch / "cache").open("wb") as cache_file,
            ):
                os.fchmod(cache_file.fileno(), 0o644)  # a later container reads it
                receiver = Receiver(file, cache_file, limits, on_message)
                receiver.reply.exit = self._engine.run(run, log, receiver)
        if receiver.remaining and receiver.destination is file:
            receiver.reply.filenames.clear()
        return receiver.reply

    def run_trusted(
        self,
        script: str,
        target: Target,
        image: str,
        plan: Plan | None,
        mounts: Mapping[str, Path],
        output: Path | None = None,
        interpreter: Sequence[str] = (),
    ) -> Reply:
        """Run a script that runs no package code, and whose failure is therefore ours."""
        tail = bytearray()

        def log(chunk: bytes) -> None:
            tail[:] = (tail + chunk)[-600:]

        limits = Limits(time=3600, wheel=4 << 30, disk=6 << 30)
        reply = self.run(
            script,
            target,
            image,
            plan,
            log=log,
            limits=limits,
            mounts=mounts,
            output=output,
            interpreter=interpreter,
        )
        if reply.exit.status:
            raise MachineError(
                f"The {script} step failed in its container "
                f"({reply.exit.limit or f'exit status {reply.exit.status}'}): "
                + one_line(tail.decode(errors="replace"), 600),
                "Run `builder doctor`.",
            )
        return reply
