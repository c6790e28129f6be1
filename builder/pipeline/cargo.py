"""Resolves the crates of an sdist that has no Cargo.lock, as of the lock's date.

cargo runs in the sandbox, on the part of the registry's index that the host has fetched so far.
Each round, it names the crates that it missed there.
"""

import json
import re
from pathlib import Path

from builder import files
from builder.errors import Refusal
from builder.keys import key_of
from builder.model.base import now
from builder.model.causes import Cause
from builder.model.lock import Lock
from builder.pipeline.build_plan import source_mounts, tree_plan
from builder.pipeline.session import Session
from builder.resolve.sdist import Sdist
from builder.sandbox.scripts import Reply
from builder.threads import in_parallel
from builder.upstream.crates import MAX_CRATES, locked_crates

MAX_ROUNDS = 40
_CRATE_NAME = re.compile(r"[a-z0-9_][a-z0-9_-]{0,63}")


def with_cargo_locks(session: Session, lock: Lock, contents: Sdist) -> Lock:
    """Complete the lock of a Rust project whose sdist has no Cargo.lock."""
    if not lock.recipe.rust or contents.cargo_locks:
        return lock

    def make(root: Path) -> None:
        session.log.announce("resolving its crates, since it has no Cargo.lock")
        with session.log.phase("resolve"):
            files.write(root / "locks.json", json.dumps(_resolve(session, lock, contents)))

    # An undated lock goes by the day, so that only the attempts of one job share an answer.
    basis = lock.model_dump(mode="json", include={"sdist", "as_of", "sources", "target"})
    key = key_of(basis, lock.recipe.patches, lock.as_of is None and str(now().date()))
    folder = session.context.cache.tree(f"cargo-{key}", make)
    found = json.loads((folder / "locks.json").read_text())
    return lock.replace(cargo_locks=found, crates=locked_crates(found.values()))


def _resolve(session: Session, lock: Lock, contents: Sdist) -> dict[str, str]:
    registry = session.inputs.registry(lock, session.image(lock.layers.all))
    index: dict[str, bytes] = {}
    for _ in range(MAX_ROUNDS):
        reply = _run_cargo(session, lock, contents, index)
        asked = {str(name) for name in reply.values("missing")} - index.keys()
        missing = sorted(filter(_CRATE_NAME.fullmatch, asked))
        if not missing:
            made = (one for one in reply.messages if one.keys() == {"path", "text"})
            return {str(one["path"]): str(one["text"]) for one in made}
        if len(index) + len(missing) > MAX_CRATES:
            break
        entries = in_parallel(lambda name: registry.versions(name, lock.as_of), missing)
        index.update(zip(missing, entries, strict=True))
    raise Refusal(
        Cause.BAD_SDIST,
        f"Resolving its crates takes more than {MAX_CRATES} of them, or {MAX_ROUNDS} rounds.",
        "Add a Cargo.lock with `patches` in a recipe.",
    )


def _run_cargo(session: Session, lock: Lock, contents: Sdist, index: dict[str, bytes]) -> Reply:
    def write_index(root: Path) -> None:
        for name, entry in index.items():
            (root / name).write_bytes(entry)

    with session.context.cache.temporary_tree(write_index) as folder:
        return session.context.scripts.run(
            "cargo_lock",
            lock.target,
            session.image(lock.layers.all),
            tree_plan(lock, contents),
            log=session.log.sink(session.limits.log),
            limits=session.limits,
            mounts={"/index": folder, **source_mounts(session, lock)},
            environment=lock.environment,
        )
