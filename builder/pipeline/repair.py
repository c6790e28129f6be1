"""From what a log shows to a change of recipe. A log can name packages only for the sandbox."""

import sys
from collections.abc import Iterator

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from builder.errors import Refusal
from builder.model import Lock, Recipe
from builder.pipeline.attempt import Repair, Trial
from builder.pipeline.diagnose import Finding
from builder.pipeline.plan import Source
from builder.pipeline.steps import Steps
from builder.upstream.contents import Contents

# Import names that differ from their project's by more than punctuation and case.
PROJECT_OF = {
    "attr": "attrs",
    "bs4": "beautifulsoup4",
    "cv2": "opencv-python",
    "dateutil": "python-dateutil",
    "distutils": "setuptools",
    "git": "gitpython",
    "google": "protobuf",
    "mesonpy": "meson-python",
    "pil": "pillow",
    "pkg-resources": "setuptools",
    "poetry": "poetry-core",
    "serial": "pyserial",
    "skbuild": "scikit-build",
    "sklearn": "scikit-learn",
    "yaml": "pyyaml",
}


def propose(trial: Trial, source: Source, steps: Steps) -> Repair | None:
    """The first repair that would change anything."""
    lock = trial.lock
    if lock is None or trial.verdict.cause in ("timeout", "disk-limit", "log-limit", "wrong-wheel"):
        return None
    for repair in _candidates(trial, lock, source, steps):
        changes = lock.recipe.merge(repair.recipe) != lock.recipe
        if changes and not (repair.speculative and trial.path):
            return repair
    return None


def _candidates(trial: Trial, lock: Lock, source: Source, steps: Steps) -> Iterator[Repair]:
    if trial.verdict.cause in ("out-of-memory", "process-limit"):
        if steps.jobs > 1:
            fewer = steps.jobs // 2
            yield Repair(f"compile {fewer} at a time", Recipe(jobs=fewer))
        return
    for finding in trial.findings:
        rule = finding.rule
        if rule.find == "module":
            yield from _requirement(finding, lock, source)
        elif rule.find:
            yield from _system_package(finding, lock, steps)
        yield from _constraints(finding, lock)
        if rule.recipe and _would_matter(rule.recipe, lock, source, steps):
            changes = rule.recipe.model_dump(exclude_unset=True)
            words = ", ".join(
                f"{key} = {' '.join(value) if isinstance(value, tuple) else value}"
                for key, value in changes.items()
            )
            yield Repair(f"set {words} ({rule.id})", rule.recipe, rule.speculative)
    if trial.verdict.cause == "unknown" and not trial.findings and source.date and lock.as_of:
        day = source.date.date()
        if lock.wheels and (lock.as_of.date() - day).days > 365:
            yield Repair(f"use the build requirements of {day}", Recipe(as_of=day), True)


def _would_matter(recipe: Recipe, lock: Lock, source: Source, steps: Steps) -> bool:
    paths = source.contents.paths
    needs_cython = recipe.cythonize or "cython" in recipe.requires
    return not (
        (not recipe.accel and steps.tools is None)
        or (recipe.jobs and steps.jobs <= recipe.jobs)
        or (needs_cython and not any(path.endswith((".pyx", ".pxd")) for path in paths))
        or (recipe.rust and not any(path.endswith("Cargo.toml") for path in paths))
    )


def _constraints(finding: Finding, lock: Lock) -> Iterator[Repair]:
    versions = {wheel.name: wheel.version for wheel in lock.wheels}
    for text in finding.rule.constraints:
        constraint = Requirement(text)
        version = versions.get(constraint.name)
        if version and not constraint.specifier.contains(version, prereleases=True):
            yield Repair(f"use {text}", Recipe(constraints=(text,)), finding.rule.speculative)


def _requirement(finding: Finding, lock: Lock, source: Source) -> Iterator[Repair]:
    module = finding.subject or ""
    name = canonicalize_name(module)
    project = PROJECT_OF.get(name, name)
    # A module of the project's own must never be taken for a stranger's project of that name.
    own = project == lock.sdist.name or any(
        f"/{path}".endswith((f"/{module}.py", f"/{module}/__init__.py"))
        for path in source.contents.paths
    )
    standard = module in sys.stdlib_module_names and name not in PROJECT_OF
    present = any(wheel.name == project for wheel in lock.wheels)
    if project[:1].isalnum() and project[-1].isalnum() and not (own or standard or present):
        yield Repair(f"add the build requirement {project}", Recipe(requires=(project,)))


def _system_package(finding: Finding, lock: Lock, steps: Steps) -> Iterator[Repair]:
    workshop, target, subject = steps.workshop, lock.target, finding.subject or ""
    with steps.log.phase("look up"):
        found = Contents(workshop.archive(target)).find(finding.rule.find or "", subject)
    installed = {deb.name for deb in lock.debs}
    for package, folder in found:
        if package in installed:  # so it is there, but the build does not look for it there
            if folder and finding.rule.find == "header":
                flags = (f"-idirafter{folder}",)
                yield Repair(
                    f"look for {subject} in {folder}", Recipe(cflags=flags, cxxflags=flags)
                )
            return
    for package, _ in found[:3]:
        try:
            workshop.layers(
                target, target.build_packages, tuple(sorted({*lock.recipe.apt, package}))
            )
        except Refusal:
            continue  # it conflicts with what is already there
        yield Repair(f"install {package} for {subject}", Recipe(apt=(package,)))
