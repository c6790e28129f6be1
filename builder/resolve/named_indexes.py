"""Settles where each project comes from for a target, since a file can name a source by marker."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from builder.errors import UsageError
from builder.model import Indexes, Target
from builder.model.indexes import NOWHERE, LockedFiles
from builder.resolve.lines import Pin, Requirements
from builder.text import redact
from builder.upstream import PackageIndex


def indexes_for(listed: Requirements, index: PackageIndex, targets: Iterable[Target]) -> Indexes:
    """Work out the sources to follow. Raises UsageError if a project has two for these targets."""
    by_name: dict[str, list[Pin]] = defaultdict(list)
    for pin in listed.pins:
        by_name[pin.name].append(pin)
    # Only now, since it can take Docker to learn what a target is.
    systems = list(targets) if by_name else []
    asked_for = {line.requirement.name for line in listed.lines}
    pinned, locked = dict.fromkeys(sorted(listed.barred - asked_for), NOWHERE), {}
    for name, pins in by_name.items():
        if deciding := _deciding(pins, systems):
            _refuse_disagreement(deciding, index)
            if address := next((pin.index for pin in deciding if pin.index), None):
                pinned[name] = address
            if links := tuple(dict.fromkeys(link for pin in deciding for link in pin.links)):
                is_open = not address and all(pin.locked for pin in deciding)
                locked[name] = LockedFiles(links=links, index_unknown=is_open)
    return listed.indexes.replace(pinned=pinned, locked=locked)


def _deciding(pins: Sequence[Pin], targets: Sequence[Target]) -> list[Pin]:
    """Choose among one project's pins. A lock's outweigh those of a pyproject.toml."""
    other_kernels = [system for target in targets for system in target.on_other_kernels]
    for systems in (targets, other_kernels):
        if applying := [pin for pin in pins if any(map(pin.condition, systems))]:
            return [pin for pin in applying if pin.locked] or applying
    return [pin for pin in pins if pin.locked][:1]  # a build may still require it


def _refuse_disagreement(pins: Sequence[Pin], index: PackageIndex) -> None:
    sources = {
        index.plain_address(pin.index).rstrip("/"): pin
        for pin in pins
        if pin.index and pin.index != NOWHERE
    }
    if len(sources) > 1:
        said = " and ".join(f"{redact(place)} ({pin.origin})" for place, pin in sources.items())
        raise UsageError(
            f"{pins[0].name} is to come from both {said}.",
            "Give it one source, or use a command for each file or target.",
        )
