"""What a toolchain is: a native tool that stands in for an emulated one, with the same bytes."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from builder.keys import key_of
from builder.model.inputs import Deb
from builder.model.lock import Layer, Lock
from builder.sandbox.plans import Giveaway
from builder.sandbox.scripts import script_files
from builder.upstream.cache import Cache


class Unavailable(Exception):
    """Why some work runs emulated."""


@dataclass(frozen=True)
class StandIn:
    """What a build container needs in order to use one native tool."""

    debs: tuple[Deb, ...]
    mounts: Mapping[str, Path]
    shim: Mapping[str, str] = field(default_factory=dict)  # variables for shim.sh
    giveaway: Giveaway | None = None


ImageOf = Callable[[Sequence[Layer]], str]  # makes the image of some layers, and names it


class Toolchain(Protocol):
    name: str

    def prepare(self, lock: Lock, image_of: ImageOf) -> StandIn | None:
        """Fetch the tool, and prove that it agrees with the emulated one. Raises Unavailable.

        Returns None if the build has no such tool. Ask for an image last, since it may still be in
        the making, and for the plainest that will do, since a probe is remembered by image.
        """


def probe(cache: Cache, run: Callable[[], dict[str, Any]], *basis: object) -> dict[str, Any]:
    """Run a comparison once for each `basis`, and remember its answer."""

    def make(root: Path) -> None:
        (root / "result").write_text(json.dumps(run()))

    folder = cache.tree(f"probe-{key_of(*basis, script_files())}", make)
    return dict(json.loads((folder / "result").read_text()))


def upstream_version(version: str) -> str:
    """Drop Debian's revision. It rebuilds cross tools less often, so theirs may differ."""
    return version.partition("-")[0]


def source_version(version: str) -> str:
    """Drop the mark of a rebuild for one architecture."""
    return re.sub(r"\+b\d+$", "", version)


def require_same(lock: Lock, package: str, native: str | None, part: Callable[[str], str]) -> None:
    """Raise Unavailable unless that `part` of the native tool's version is the lock's."""
    locked = next((deb.version for deb in lock.debs if deb.name == package), None)
    if locked and part(locked) != part(native or ""):
        raise Unavailable(f"the mirror's native {package} is {native}, not {locked}")
