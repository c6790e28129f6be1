"""What the commands share: settings from flags, printing, and signals."""

import argparse
import atexit
import gc
import io
import json
import logging
import signal
import sys
import threading
from collections.abc import Iterable, Sequence
from types import FrameType

from builder import config
from builder.cli.image_targets import with_image_targets
from builder.text import printable, redact


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        if not logging.getLogger("builder").isEnabledFor(logging.DEBUG):
            record.exc_info = None  # libraries attach tracebacks to routine trouble
        return printable(redact(super().format(record)))


def prepare(*, verbose: bool, command: str) -> None:
    """Set up the garbage collector, logging and signals for a command."""
    # Modules and index pages are many objects and no garbage, so searching them only costs time.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    service = command in ("run", "serve", "worker")
    handler = logging.StreamHandler()
    layout = "%(asctime)s %(message)s" if service else "%(message)s"
    handler.setFormatter(_Formatter(layout, "%Y-%m-%d %H:%M:%S"))
    logging.getLogger().handlers[:] = [handler]
    usual = logging.INFO if service else logging.WARNING
    logging.getLogger("builder").setLevel(logging.DEBUG if verbose else usual)
    if threading.current_thread() is threading.main_thread():
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
                signal.signal(number, _interrupt)


def _interrupt(number: int, frame: FrameType | None) -> None:
    """Raise KeyboardInterrupt once; a second Ctrl-C must not cut the clean-up short."""
    for each in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(each, lambda *_: None)
    raise KeyboardInterrupt


def stop_on_signal() -> threading.Event:
    """Return an event that SIGINT and SIGTERM set, for commands that stop gracefully."""
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        # From a thread, as the handler may interrupt this one while it holds the event's lock.
        signal.signal(number, lambda *_: threading.Thread(target=stop.set).start())
    return stop


def settings(arguments: argparse.Namespace) -> config.Settings:
    """Read the settings, with this command's flags on top."""
    flags = {key[4:]: value for key, value in vars(arguments).items() if key.startswith("set:")}
    if flags.get("targets"):
        flags["targets"] = ",".join(flags["targets"])
    loaded = config.load(getattr(arguments, "config", None), flags)
    images, pythons, platforms = (
        getattr(arguments, f, ()) for f in ("image", "python", "platform")
    )
    return with_image_targets(loaded, images, pythons, platforms, named=bool(flags.get("targets")))


def named_targets(arguments: argparse.Namespace, loaded: config.Settings) -> Sequence[str] | None:
    """Return the targets that the flags name, or None, which means every target."""
    named = any(getattr(arguments, flag, None) for flag in ("set:targets", "image", "python"))
    return loaded.targets if named else None


def say(text: str = "") -> None:
    """Print a line of the result, on stdout."""
    print(printable(text))


def tell(text: str) -> None:
    """Print a line about the work, on stderr."""
    print(printable(text), file=sys.stderr, flush=True)


def dump(value: object) -> None:
    print(json.dumps(value, indent=2))


def table(rows: Iterable[Sequence[object]], indent: str = "") -> None:
    cells = [["" if cell is None else str(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        say(indent + "  ".join(map(str.ljust, row, widths)).rstrip())
