"""Settles pinned requirements without the resolver, whose time grows with their square."""

from collections.abc import Callable, Mapping, Sequence
from typing import Protocol

from builder.resolve import releases
from builder.resolve.dependency import Candidate, Dependency


class _Provider(Protocol):
    def viable(self, needs: Sequence[Dependency]) -> list[Candidate]: ...
    def get_dependencies(self, candidate: Candidate) -> list[Dependency]: ...
    def is_satisfied_by(self, requirement: Dependency, candidate: Candidate) -> bool: ...


def settle(
    provider: _Provider,
    roots: Mapping[str, Sequence[Dependency]],
    conflict: Callable[[Sequence[Dependency]], Exception],
) -> tuple[dict[str, Candidate], list[Dependency]]:
    """Choose each root that has no choice. Returns those, and the needs that are still open."""
    settled = {}
    for name, needs in roots.items():
        is_pinned = any(releases.is_pin(need.specifier) for need in needs)
        if is_pinned and len(options := provider.viable(needs)) == 1:
            settled[name] = options[0].with_extras(frozenset(), options[0].need)

    pending = [need for needs in roots.values() for need in needs]
    still_open, expanded = [], set()
    for need in pending:  # which grows, nearest needs first
        chosen = settled.get(need.name)
        if chosen is None:
            still_open.append(need)
        elif not provider.is_satisfied_by(need, chosen):
            raise conflict([*roots[need.name], need])
        elif (need.name, need.extras) not in expanded:
            expanded.add((need.name, need.extras))
            pending += provider.get_dependencies(chosen.with_extras(need.extras, need))
    return settled, still_open
