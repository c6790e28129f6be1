"""The crates of a Rust project: those of its Cargo.lock, or else those of the lock's date.

To resolve, cargo runs in the sandbox, on the part of the registry's index that the host has fetched
so far. Each round, it names the crates that it missed there.
"""

import functools
import json
import re
from dataclasses import dataclass
from pathlib import Path

from builder import files
from builder.errors import MachineError, Refusal
from builder.keys import key_of
from builder.model import Cause, Lock, now
from builder.pipeline.containers import Containers
from builder.pipeline.inputs import Inputs
from builder.pipeline.lock_args import tree_args, tree_mounts
from builder.pipeline.log import BuildLog
from builder.resolve.sdist import Sdist
from builder.sandbox import Engine, Reply, Run, Script
from builder.sandbox.replies import CargoLock, MissingCrate
from builder.sandbox.toolchains import rust
from builder.threads import in_parallel
from builder.upstream import Cache, Http
from builder.upstream.crate_registry import MAX_CRATES, Registry, locked_crates

MAX_ROUNDS = 40
# Makes cargo name its default registry, in the error that it gets for having no network.
_ASK_CARGO = "cargo init -q --vcs none x && cd x && echo 'a = \"1\"' >>Cargo.toml && cargo fetch"
_ENVIRONMENT = {"HOME": "/tmp", "CARGO_NET_RETRY": "0", "PATH": f"{rust.MOUNT}/bin:/usr/bin:/bin"}


@dataclass(frozen=True)
class Crates:
    containers: Containers
    engine: Engine
    inputs: Inputs
    http: Http
    cache: Cache
    log: BuildLog
    registry_url: str | None

    def add_to(self, lock: Lock, contents: Sdist) -> Lock:
        """Complete the lock of a Rust project."""
        if contents.cargo_locks:
            return lock.replace(crates=locked_crates(contents.cargo_locks))

        def make(root: Path) -> None:
            self.log.announce("resolving its crates, since it has no Cargo.lock")
            files.write(root / "locks.json", json.dumps(self._resolve(lock, contents)))

        # An undated lock goes by the day, so that only the attempts of one job share an answer.
        basis = lock.model_dump(mode="json", include={"sdist", "as_of", "sources", "target"})
        key = key_of(basis, lock.recipe.patches, lock.as_of is None and str(now().date()))
        found = json.loads((self.cache.tree(f"cargo-{key}", make) / "locks.json").read_text())
        return lock.replace(cargo_locks=found, crates=locked_crates(found.values()))

    def folder(self, lock: Lock) -> Path:
        """Make a folder of a lock's crates, each named by its hash."""
        registry = functools.cache(lambda: self._registry(lock))

        def make(root: Path) -> None:
            for crate in lock.crates:
                files.link(self.inputs.crate(crate, registry), root / crate.sha256)

        return self.cache.tree(f"crates-{key_of([one.sha256 for one in lock.crates])}", make)

    def _resolve(self, lock: Lock, contents: Sdist) -> dict[str, str]:
        registry, index = self._registry(lock), dict[str, bytes]()
        for _ in range(MAX_ROUNDS):
            reply = self._run_cargo(lock, contents, index)
            missing = sorted({one.name for one in reply.all(MissingCrate)} - index.keys())
            if not missing:
                return {one.path: one.text for one in reply.all(CargoLock)}
            if len(index) + len(missing) > MAX_CRATES:
                break
            entries = in_parallel(lambda name: registry.versions(name, lock.as_of), missing)
            index.update(zip(missing, entries, strict=True))
        raise Refusal(
            Cause.BAD_SDIST,
            f"Resolving its crates takes more than {MAX_CRATES} of them, or {MAX_ROUNDS} rounds.",
            "Add a Cargo.lock with `patches` in a recipe.",
        )

    def _run_cargo(self, lock: Lock, contents: Sdist, index: dict[str, bytes]) -> Reply:
        def write_index(root: Path) -> None:
            for name, entry in index.items():
                (root / name).write_bytes(entry)

        image, args = self.containers.image(lock.target, lock.layers.all), tree_args(lock, contents)
        with self.cache.temporary_tree(write_index) as folder:
            mounts = {"/index": folder, **tree_mounts(lock, self.inputs)}
            script = Script("steps.cargo_lock", lock.target, image, args, mounts, lock.environment)
            return self.containers.run(script)

    def _registry(self, lock: Lock) -> Registry:
        if self.registry_url:
            return Registry(self.http, self.http.public(self.registry_url))
        image, output = self.containers.image(lock.target, lock.layers.all), bytearray()
        command, mounts = ["sh", "-c", _ASK_CARGO], self.inputs.cross_rust(lock)
        run = Run(image, lock.target.architecture, command, mounts, _ENVIRONMENT)
        self.engine.run(run, output.extend)
        if match := re.search(rb"resolve host: ([\w.-]+)", output):
            return Registry(self.http, f"https://{match[1].decode()}/")
        raise MachineError("cargo did not name its default registry.", "Set crates_url.")
