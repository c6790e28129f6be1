"""A job's log: every attempt, each line stamped the way pip stamps its own."""

import contextlib
import re
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Self

from builder import files
from builder.model import Cause, Verdict, now
from builder.model.job import PRIVATE_MARK
from builder.pipeline.step_counter import StepCounter
from builder.sandbox.engine import LimitReached, Sink
from builder.text import one_line, redact

# Spelled out as they are written, so that a log is safe to `cat` or `curl`.
_CONTROL = re.compile(rb"[\x00-\x08\x0b-\x1f\x7f]|\xc2[\x80-\x9f]")


class BuildLog:
    def __init__(self, path: Path, progress: Callable[[str], None] = lambda text: None) -> None:
        files.make_dirs(path.parent)
        self.path = path
        self._progress = progress
        self.timings: dict[str, float] = defaultdict(float)
        self._file = path.open("ab", buffering=0)
        self._mid_line = False
        self._is_private = False
        path.chmod(0o644)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    @property
    def position(self) -> int:
        return self._file.tell()

    def _stamped(self, chunk: bytes) -> bytes:
        stamp = now().strftime("%Y-%m-%dT%H:%M:%S,%f")[:-3].encode() + b" "
        chunk = chunk.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        chunk = _CONTROL.sub(lambda match: b"\\x%02x" % match[0][-1], chunk)
        body = chunk[:-1].replace(b"\n", b"\n" + stamp) + chunk[-1:]
        opening, self._mid_line = b"" if self._mid_line else stamp, not chunk.endswith(b"\n")
        return opening + body

    def note(self, text: str) -> None:
        """Write a line of our own."""
        line = f"builder: {one_line(redact(text), 4000)}\n".encode()
        with files.writing(self.path):
            self._file.write(self._stamped(b"\n" * self._mid_line + line))

    def mark_private(self, used: str) -> None:
        """Make this a private build. Call it before anything of what is `used` is written."""
        if not self._is_private:
            self._is_private = True
            self.note(f"{PRIVATE_MARK}, since it uses {used}")

    def announce(self, text: str) -> None:
        """Write a line of our own, and show it as progress too."""
        self.note(text)
        self._progress(one_line(redact(text)))

    def result(self, release: str, verdict: Verdict) -> None:
        """Write the last line of a log, which `builder explain` takes at its word."""
        summary = f"/{verdict.cause}: {verdict.detail}" if verdict.cause else ""
        self.note(f"result for {release}: {verdict.status}{summary}")

    def sink(self, limit: int, steps: StepCounter | None = None) -> Sink:
        """Take a container's output, and stop the container at `limit` bytes of log.

        What `steps` reads from the output is shown as progress.
        """
        end = self.position + limit

        def write(chunk: bytes) -> None:
            data, room = self._stamped(chunk), end - self.position
            with files.writing(self.path):
                self._file.write(data[: max(room, 0)])
            if len(data) > room:
                self._mid_line = True
                raise LimitReached(Cause.LOG_LIMIT)
            if steps and (step := steps.read(chunk)):
                self._progress(step)

        return write

    @contextlib.contextmanager
    def phase(self, name: str) -> Iterator[None]:
        """Show a phase as progress, and add its time to `timings`."""
        self._progress(name)
        started = time.monotonic()
        try:
            yield
        finally:
            self.timings[name] += time.monotonic() - started
