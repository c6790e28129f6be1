"""Turns a lock into the arguments of the scripts that follow it."""

import hashlib
from pathlib import Path
from typing import Any

from builder.keys import key_of
from builder.model import Lock
from builder.model.procedure import PROCEDURES
from builder.pipeline.build.native_tools import NativeTools
from builder.pipeline.inputs import Inputs
from builder.resolve.sdist import Sdist
from builder.resolve.sdist_downloads import git_crates
from builder.resolve.sdist_text import C_SOURCES
from builder.sandbox.script_args import BuildArgs, CacheUse, GitCratesItem, Product, TreeArgs
from builder.sandbox.toolchains.gcc import shim_settings


def tree_mounts(lock: Lock, inputs: Inputs) -> dict[str, Path]:
    """The mounts that TreeArgs refer to."""
    sources = {f"/sources/{source.sha256}": inputs.source(source) for source in lock.sources}
    return {"/in/sdist": inputs.artifact(lock.sdist), **sources, **inputs.cross_rust(lock)}


def tree_args(lock: Lock, contents: Sdist) -> TreeArgs:
    # Each is in the form of a SourceItem.
    sources: Any = [one.model_dump() | {"git": one.git and one.place} for one in lock.sources]
    return TreeArgs(
        top=contents.top,
        folder=lock.recipe.folder,
        locked_modes=contents.locked_modes,
        epoch=lock.epoch,
        sources=sources,
        patches=lock.recipe.patches,
        cross_rust=lock.target.architecture.rust_triple if lock.cross_rust else None,
    )


def _git_crates(lock: Lock, contents: Sdist) -> list[GitCratesItem]:
    """List the git crates whose commits are among the lock's sources."""
    commits = {source.commit for source in lock.sources}
    lockfiles = (*contents.cargo_locks, *lock.cargo_locks.values()) if lock.recipe.rust else ()
    return [
        GitCratesItem(
            git=one.download.address, commit=commit, reference=one.reference, names=one.names
        )
        for one in git_crates(lockfiles)
        if (commit := one.download.commit) and commit in commits
    ]


def _surroundings(lock: Lock, contents: Sdist) -> str:
    """Make a key of all that a build has, but for its date and the text of its C and C++ files."""
    inputs = lock.model_dump(mode="json", exclude={"sdist", "epoch", "as_of"})
    inputs["environment"].pop("SOURCE_DATE_EPOCH", None)
    others = contents.read(lambda path: not path.endswith(C_SOURCES))
    digests = [(path, hashlib.sha256(data).hexdigest()) for path, data in others]
    return key_of(inputs, sorted(contents.paths), digests)


def build_args(
    lock: Lock, contents: Sdist, tools: NativeTools, *, product: Product, compile_cache: CacheUse
) -> BuildArgs:
    _, backend, backend_path = contents.build_system()
    return BuildArgs(
        **tree_args(lock, contents),
        name=lock.sdist.name,
        version=lock.sdist.version,
        backend=backend,
        backend_path=backend_path,
        skip_metadata_hook=PROCEDURES[lock.procedure].skips_metadata_hook,
        config_settings=lock.recipe.config_settings,
        proxy=lock.recipe.has_proxy,
        before_build=lock.recipe.before_build,
        drop_flags=lock.recipe.drop_flags,
        cythonize=lock.recipe.cythonize,
        crates={f"{crate.name}-{crate.version}": crate.sha256 for crate in lock.crates},
        git_crates=_git_crates(lock, contents),
        cargo_locks=lock.cargo_locks,
        triplet=lock.target.architecture.triplet,
        gcc=lock.target.gcc,
        shim=shim_settings(lock) | tools.shim,
        processor_queries=tools.processor_queries,
        product=product,
        compile_cache=compile_cache,
        surroundings=_surroundings(lock, contents) if compile_cache == "project" else "none",
    )
