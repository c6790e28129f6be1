"""Prints the results of jobs."""

import shlex
from collections.abc import Iterable, Sequence
from pathlib import Path

from builder.cli import console
from builder.model.causes import Status
from builder.model.result import Result


def exit_status(results: Sequence[Result]) -> int:
    if any(result.status == Status.ERROR for result in results):
        return 3
    return int(not all(result.succeeded for result in results))


def dump(results: Iterable[Result]) -> None:
    console.dump([result.as_json() for result in results])


def headline(result: Result) -> str:
    release = " ".join(filter(None, (result.name, result.version)))
    cause = f"/{result.cause}" if result.cause else ""
    reused = " earlier" if result.reused else ""
    tested = f", tested: {result.tested}" if result.tested else ""
    return f"{release} ({result.target}): {result.status}{cause}{reused}{tested}"


def show(result: Result, index: Path | None) -> None:
    """Print a result. With `index`, a wheel ends with the lines that install it."""
    console.say(headline(result))
    built = result.status == Status.BUILT
    lines = [result.detail, *(f"warning: {warning}" for warning in result.warnings)]
    if result.needed_by and not built:
        lines.append("needed by " + " -> ".join(result.needed_by))
    lines.append(result.remedy)
    if result.log and not built:
        lines.append(f"log: {result.log}")
    if result.wheel:
        lines.append(str(result.wheel))
    if index and built:
        if result.apt_runtime:
            lines.append("sudo apt install " + " ".join(result.apt_runtime))
        url = shlex.quote(f"{(index / result.target / 'simple').as_uri()}/")
        lines.append(f"pip install --extra-index-url {url} {result.name}=={result.version}")
    for line in filter(None, lines):
        console.say(f"  {line}")
