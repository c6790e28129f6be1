"""Turns a lock into what its container is given: a plan, and the mounts that it refers to."""

from pathlib import Path

from builder.model.lock import Lock
from builder.model.target import ARCH
from builder.pipeline.native import NativeTools
from builder.pipeline.session import Session
from builder.resolve.pins import git_crates
from builder.resolve.sdist import Sdist
from builder.sandbox.environments import Interpreter
from builder.sandbox.plans import BuildPlan, GitCratesItem, Product, SourceItem, TreePlan
from builder.sandbox.toolchains.shim import shim_settings


def source_mounts(session: Session, lock: Lock) -> dict[str, Path]:
    """The mounts that a TreePlan refers to."""
    inputs = session.inputs
    return {
        "/in/sdist": inputs.artifact(lock.sdist),
        **{f"/sources/{source.sha256}": inputs.source(source) for source in lock.sources},
        **inputs.cross_rust(lock),
    }


def build_mounts(session: Session, lock: Lock, image: str, python: Interpreter) -> dict[str, Path]:
    environments, inputs = session.context.environments, session.inputs
    mounts = {
        "/pip": environments.pip(python, inputs.artifact),
        "/env": environments.for_build(python, lock.wheels, inputs.artifact),
        **source_mounts(session, lock),
    }
    if lock.crates:
        mounts["/crates"] = inputs.crates(lock, image)
    return mounts


def tree_plan(lock: Lock, contents: Sdist) -> TreePlan:
    sources = [
        SourceItem(
            sha256=one.sha256,
            url=one.url,
            git=one.git and one.place,
            commit=one.commit,
            ref=one.ref,
            folder=one.folder,
            file=one.file,
        )
        for one in lock.sources
    ]
    return TreePlan(
        top=contents.top,
        locked_modes=contents.locked_modes,
        epoch=lock.epoch,
        sources=sources,
        patches=lock.recipe.patches,
        cross_rust=ARCH.rust_triple if lock.cross_rust else None,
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


def build_plan(
    lock: Lock, contents: Sdist, tools: NativeTools, *, product: Product, compile_cache: bool
) -> BuildPlan:
    _, backend, backend_path = contents.build_system()
    return BuildPlan(
        **tree_plan(lock, contents),
        name=lock.sdist.name,
        backend=backend,
        backend_path=backend_path,
        config_settings=lock.recipe.config_settings,
        proxy=lock.recipe.has_proxy,
        before_build=lock.recipe.before_build,
        drop_flags=lock.recipe.drop_flags,
        cythonize=lock.recipe.cythonize,
        crates={f"{crate.name}-{crate.version}": crate.sha256 for crate in lock.crates},
        git_crates=_git_crates(lock, contents),
        cargo_locks=lock.cargo_locks,
        triplet=ARCH.triplet,
        gcc=lock.target.gcc,
        shim=shim_settings(lock) | tools.shim,
        giveaways=tools.giveaways,
        product=product,
        compile_cache=compile_cache,
    )
