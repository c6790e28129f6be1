"""Tells from an installer's User-Agent which system it runs on. pip and uv both say so, in JSON."""

import functools
import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from builder.model import Target

_AGENT = re.compile(r"(pip|uv)/\S+ (\{.{2,2000}\})")
# uv's other commands write a lock, in which a promise would stay.
_UV_INSTALLS = (["pip", "install"], ["pip", "sync"], ["tool", "install"], ["tool", "run"])


@dataclass(frozen=True)
class Client:
    installer: str
    only_installs: bool  # it keeps no record of the addresses that it is given
    distribution: str
    codename: str
    machine: str
    libc: str
    implementation: str
    python: str  # as 3.13

    def fits(self, target: Target) -> bool:
        """Whether it may be a system of this target.

        Under a 64-bit kernel that holds for two targets, and the installer chooses by the tags.
        """
        machines = (target.architecture.machine, *target.architecture.other_machines)
        system = (target.suite, "glibc", "CPython", target.python_short)
        ours = (self.codename, self.libc, self.implementation, self.python)
        return self.machine in machines and ours == system

    def choose(self, targets: Iterable[Target]) -> list[Target]:
        """Take the first that fits for each processor, the one that it reports first."""
        chosen: dict[str, Target] = {}
        for target in filter(self.fits, targets):
            chosen.setdefault(target.architecture.machine, target)
        return [chosen[one] for one in sorted(chosen, key=lambda one: one != self.machine)]

    def __str__(self) -> str:
        system = " ".join(filter(None, [self.distribution, self.codename])) or "unknown"
        return f"{system}, {self.machine or 'unknown'}, Python {self.python or 'unknown'}"


@functools.lru_cache(256)
def client_of(user_agent: str) -> Client | None:
    """Read a User-Agent. None for anything but an installer that describes its system."""
    match = _AGENT.match(user_agent)
    if match is None:
        return None
    try:
        facts = json.loads(match[2])
    except (ValueError, RecursionError):
        return None
    command = _below(facts, "installer", "subcommand")
    return Client(
        installer=match[1],
        only_installs=command is None or command in _UV_INSTALLS,
        distribution=_word(facts, "distro", "name"),
        codename=_word(facts, "distro", "id").lower(),
        machine=_word(facts, "cpu"),
        libc=_word(facts, "distro", "libc", "lib"),
        implementation=_word(facts, "implementation", "name"),
        python=".".join(_word(facts, "python").split(".")[:2]),
    )


def _below(table: Any, *keys: str) -> Any:
    for key in keys:
        table = table.get(key) if isinstance(table, dict) else None
    return table


def _word(facts: Any, *keys: str) -> str:
    """Take no more than a short first word, since the site shows it."""
    value = _below(facts, *keys)
    match = (
        re.match(r"[A-Za-z]\w{0,15}|[\d.]{1,10}", value, re.A) if isinstance(value, str) else None
    )
    return match[0] if match else ""
