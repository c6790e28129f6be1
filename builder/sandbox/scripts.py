"""Runs one of the scripts in images/ and reads its reply, which is never trusted."""

import functools
import json
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, TypeVar

from builder import files
from builder.errors import MachineError
from builder.keys import key_of
from builder.model import Cause, Limits, Target
from builder.model.architecture import IMAGES, Processor
from builder.sandbox.engine import Engine, Exit, LimitReached, Run, Sink
from builder.sandbox.process_lock import ProcessLock
from builder.sandbox.replies import Message, SentFile
from builder.sandbox.script_args import Args
from builder.text import one_line
from builder.upstream import Cache

MAX_MESSAGES = 4 << 20
_ENVIRONMENT = {"HOME": "/tmp", "LANG": "C.UTF-8", "PYTHONHASHSEED": "0"}
_HOSTS = "127.0.0.1 localhost\n::1 localhost\n"
M = TypeVar("M", bound=Message)


@dataclass(frozen=True)
class Script:
    """One run of a script, named like `steps.build`."""

    name: str
    target: Target
    image: str
    args: Args | None = None
    mounts: Mapping[str, Path] = field(default_factory=dict)
    environment: Mapping[str, str] = field(default_factory=dict)
    output: Path | None = None  # for the one file that it may send
    compile_cache: Path | None = None  # likewise
    interpreter: Sequence[str] = ()  # a command to use in place of the target's Python
    on_message: Callable[[Message], None] = lambda message: None
    weight: int = 1
    container: str | None = None  # the name of one that a person is to work in
    processor: Processor | None = None  # in place of the architecture's `board`


@dataclass
class Reply:
    """All that a script sent back."""

    exit: Exit = field(default_factory=lambda: Exit(0))
    messages: list[Message] = field(default_factory=list)
    filename: str | None = None  # of the file that it sent whole, as it claims

    def all(self, kind: type[M]) -> list[M]:
        return [message for message in self.messages if isinstance(message, kind)]

    def one(self, kind: type[M]) -> M:
        """Find the message that a script always sends if it succeeds."""
        for message in self.all(kind):
            return message
        raise MachineError(f"A container sent no {kind.__name__}.", "Run `builder doctor`.")


class Receiver:
    """Splits the stream into messages, at most one file, and a compile cache. Each is bounded."""

    def __init__(
        self,
        output: IO[bytes],
        cache: IO[bytes],
        limits: Limits,
        on_message: Callable[[Message], None],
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
        try:
            message = Message.parse(line)
        except (ValueError, KeyError, TypeError, RecursionError):
            return
        if not isinstance(message, SentFile):
            self.reply.messages.append(message)
            self.on_message(message)
        elif not message.is_compile_cache:
            if self.reply.filename or not (message.name and 0 <= message.size <= self.limits.wheel):
                raise LimitReached(Cause.WRONG_WHEEL)
            self.reply.filename = message.name
            self.destination, self.remaining = self.output, message.size
        else:
            if not 0 <= message.size <= self.limits.disk - self.cache.tell():
                raise LimitReached(Cause.DISK_LIMIT)
            self.destination, self.remaining = self.cache, message.size


@functools.cache
def script_files() -> dict[str, str]:
    """Read the scripts, by their paths below images/."""
    paths = sorted(path for kind in ("cpuinfo", "py", "sh") for path in IMAGES.rglob(f"*.{kind}"))
    return {str(path.relative_to(IMAGES)): path.read_text() for path in paths}


def _cpuinfo(name: str) -> str:
    """Repeat a description of processor 0 for each that this machine has."""
    _, _, description = script_files()[name].partition("\n")
    return "".join(f"processor\t: {n}\n{description}\n" for n in range(os.cpu_count() or 1))


class Scripts:
    def __init__(self, engine: Engine, cache: Cache, process: ProcessLock) -> None:
        self._engine, self._cache, self._process = engine, cache, process

    def _folder(self) -> Path:
        """Copy images/ to the cache, since the installed one may be unreadable to other users."""

        def make(root: Path) -> None:
            files.write(root / "hosts", _HOSTS)
            for name, text in script_files().items():
                files.write(root / "images" / name, text)
                (root / "images" / name).chmod(0o755)

        return self._cache.tree(f"scripts-{key_of(script_files(), _HOSTS)}", make)

    @property
    def stand_in(self) -> Path:
        """The script that runs the program of its own name in /usr/bin."""
        return self._folder() / "images/shims/program.sh"

    def run(self, script: Script, log: Sink, limits: Limits) -> Reply:
        """Run a script in a new container."""
        target = script.target
        processor = script.processor or target.architecture.board
        # Only builds and tests run in an environment. Elsewhere, -S keeps .pth files out.
        own = ["/env/bin/python"] if "/env" in script.mounts else [target.python, "-S"]
        with self._process.scratch() as scratch:
            files.write(args := scratch / "args.json", json.dumps(script.args))
            folder = self._folder()
            mounts = {"/scripts": folder, "/etc/hosts": folder / "hosts", "/in/args.json": args}
            if processor.cpuinfo:
                mounts["/proc/cpuinfo"] = scratch / "cpuinfo"
                files.write(mounts["/proc/cpuinfo"], _cpuinfo(processor.cpuinfo))
            environment = _ENVIRONMENT | {"QEMU_CPU": processor.qemu_cpu}
            run = Run(
                script.image,
                target.architecture,
                [*(script.interpreter or own), "-B", "/scripts/images/start.py", script.name],
                {**mounts, **script.mounts},
                {**environment, **(target.image_environment or {}), **script.environment},
                limits,
                role=script.name.rpartition(".")[2],
                inherits_environment=bool(target.image) and target.image_environment is None,
                weight=script.weight,
                name=script.container,
                may_idle=script.container is not None,
            )
            with (
                files.replacing(script.output or scratch / "output") as file,
                (script.compile_cache or scratch / "cache").open("wb") as cache_file,
            ):
                os.fchmod(cache_file.fileno(), 0o644)  # a later container reads it
                receiver = Receiver(file, cache_file, limits, script.on_message)
                receiver.reply.exit = self._engine.run(run, log, receiver)
        if receiver.remaining and receiver.destination is file:
            receiver.reply.filename = None
        return receiver.reply

    def run_trusted(self, script: Script) -> Reply:
        """Run a script that runs no package code, and whose failure is therefore ours."""
        tail = bytearray()

        def log(chunk: bytes) -> None:
            tail[:] = (tail + chunk)[-600:]

        reply = self.run(script, log, Limits(time=3600, wheel=4 << 30, disk=6 << 30))
        if reply.exit.status:
            raise MachineError(
                f"{script.name} failed in its container "
                f"({reply.exit.limit or f'exit status {reply.exit.status}'}): "
                + one_line(tail.decode(errors="replace"), 600),
                "Run `builder doctor`.",
            )
        return reply
