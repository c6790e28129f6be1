"""Printing results, and finding stored ones by spec."""

import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from packaging.version import Version

from builder.cli import console
from builder.errors import UsageError
from builder.resolve.releases import parse_spec
from builder.store.results import Store
from builder.store.rows import Build, Wheel

Result = dict[str, Any]


def exit_status(results: Sequence[Result]) -> int:
    statuses = {result["status"] for result in results}
    return 3 if "error" in statuses else 1 if statuses & {"failed", "unsupported"} else 0


def headline(result: Result) -> str:
    release = " ".join(filter(None, (result["name"], result["version"])))
    cause = f"/{result['cause']}" if result["cause"] else ""
    reused = " earlier" if result.get("reused") else ""
    return f"{release} ({result['target']}): {result['status']}{cause}{reused}"


def show(result: Result, index: Path | None) -> None:
    """With `index`, a wheel ends with the line that installs it."""
    console.say(headline(result))
    failed = result["status"] != "built"
    lines = [result["detail"], *(f"warning: {warning}" for warning in result["warnings"])]
    if failed and result.get("needed_by"):
        lines.append("needed by " + " -> ".join(result["needed_by"]))
    lines += [
        result["remedy"],
        failed and result["log"] and f"log: {result['log']}",
        result["wheel"],
    ]
    if index and not failed:
        if result["apt_runtime"]:
            lines.append("sudo apt install " + " ".join(result["apt_runtime"]))
        url = shlex.quote(f"{(index / result['target'] / 'simple').as_uri()}/")
        lines.append(f"pip install --extra-index-url {url} {result['name']}=={result['version']}")
    for line in filter(None, lines):
        console.say(f"  {line}")


def stored_builds(store: Store, text: str, targets: Sequence[str] | None) -> list[Build]:
    """The latest build of each matching release, the most recent last."""
    spec = parse_spec(text)
    found = [
        build
        for build in store.builds_where("name = ? AND latest ORDER BY id", spec.name)
        if spec.specifier.contains(build.version, prereleases=True)
        and (targets is None or build.target in targets)
    ]
    if not found:
        raise UsageError(
            f"Nothing that matches {text} has been built here.", "See `builder status`."
        )
    return found


def stored_wheels(store: Store, text: str, targets: Sequence[str] | None) -> list[Wheel]:
    if text.endswith(".whl"):
        name = Path(text).name
        wheels = store.wheels(parse_spec(name.partition("-")[0]).name)
        found = [wheel for wheel in wheels if wheel.filename == name]
    else:
        spec = parse_spec(text)
        found = [w for w in store.wheels(spec.name) if spec.specifier.contains(w.version, True)]
    found = [wheel for wheel in found if targets is None or wheel.target in targets]
    if not found:
        raise UsageError(f"No wheel here matches {text}.", "See `builder status`.")
    return sorted(found, key=lambda wheel: (Version(wheel.version), wheel.id))
