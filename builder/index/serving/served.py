"""One tree of the index as a server offers it, and what its routes share."""

import contextlib
from dataclasses import dataclass, field

from starlette.exceptions import HTTPException

from builder.config import Settings
from builder.index.on_demand import OnDemand
from builder.index.serving.clients import Client
from builder.index.serving.promises import Promises
from builder.index.serving.usage_counter import UsageCounter
from builder.index.tree import Tree
from builder.model import Target, shipped_targets
from builder.store import Store
from builder.upstream import PackageIndex


@dataclass(frozen=True)
class Served:
    settings: Settings
    store: Store
    index: PackageIndex
    tree: Tree
    usage: UsageCounter
    demand: OnDemand | None = None
    promises: Promises | None = None
    _own_targets: dict[str, Target] = field(default_factory=dict)

    @property
    def lists_upstream(self) -> bool:
        return self.settings.serve.list_upstream or self.demand is not None

    def read(self, *parts: str) -> bytes:
        """Read a file of the tree. Raises HTTPException if there is none."""
        root = self.tree.root
        with contextlib.suppress(OSError, ValueError):
            path = root.joinpath(*parts).resolve()
            if path.is_relative_to(root.resolve()):
                return path.read_bytes()
        raise HTTPException(404)

    def targets_for(self, client: Client | None, only: str | None = None) -> list[Target]:
        """Choose a board's targets among those that are built for, or that have wheels."""
        if client is None:
            return []
        wheels, names = self.store.wheels, self.settings.served_targets
        others = (
            n for n in self.settings.target_names if wheels.has_target(n, public=self.tree.public)
        )
        found = map(self._target, [only] if only else dict.fromkeys([*names, *others]))
        return client.choose(filter(None, found))

    def _target(self, name: str) -> Target | None:
        """Describe a target with no look at its image: as its wheels' records do."""
        known = shipped_targets() | (self.demand.targets if self.demand else {})
        if name not in known and name not in self._own_targets:
            wheel = self.store.wheels.newest_of_target(name)
            if record := self.store.records.any_copy(wheel) if wheel else None:
                self._own_targets[name] = record.lock.target
        return known.get(name) or self._own_targets.get(name)

    def is_private_target(self, name: str) -> bool:
        """Whether a target is named after an image of the user's, and has no public wheel."""
        is_own = bool(name) and name not in shipped_targets()
        return is_own and not self.store.wheels.has_target(name, public=True)
