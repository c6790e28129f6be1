"""From what a log shows to a change of recipe. A log can name packages only for the sandbox."""

import dataclasses
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from builder.diagnose.rules import Finding, rules
from builder.errors import Refusal
from builder.model.causes import LIMIT_SETTINGS, Cause, Status
from builder.model.job import Attempt, Repair, Verdict
from builder.model.lock import Lock
from builder.model.recipe import Recipe
from builder.resolve.sdist import has_module
from builder.sandbox.targets import Targets
from builder.upstream.debian import Debian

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
_BEYOND_REPAIR = (Cause.TIMEOUT, Cause.DISK_LIMIT, Cause.LOG_LIMIT, Cause.WRONG_WHEEL)


@dataclass(frozen=True)
class Evidence:
    """What an attempt left behind, beside its verdict, to choose a repair by."""

    findings: tuple[Finding, ...] = ()
    jobs: int = 1  # how many compilers ran at a time
    native: bool = False  # whether native tools were used
    beyond_compilers: bool = False  # whether more than the C and C++ compilers were


class Repairer:
    """Proposes repairs for the attempts at one sdist."""

    def __init__(
        self, paths: frozenset[str], uploaded: datetime | None, debian: Debian, targets: Targets
    ) -> None:
        """`paths` lists the files of the sdist."""
        self._paths, self._uploaded = paths, uploaded
        self._debian, self._targets = debian, targets

    def propose(self, attempt: Attempt, evidence: Evidence) -> Repair | None:
        """Find the first repair that would change anything."""
        lock = attempt.lock
        if lock is None or attempt.verdict.cause in _BEYOND_REPAIR:
            return None
        for repair in self._candidates(attempt.verdict, lock, evidence):
            changes = lock.recipe.merge(repair.recipe) != lock.recipe
            if changes and not (repair.speculative and attempt.record):
                return repair
        return None

    def last_resort(self, attempt: Attempt, evidence: Evidence) -> Repair | None:
        """Rule out the native tools, before a failure or a lost extension is reported."""
        verdict = attempt.verdict
        went_wrong = verdict.status != Status.BUILT or attempt.lost_extension
        if went_wrong and evidence.beyond_compilers and verdict.cause not in LIMIT_SETTINGS:
            description = "emulate all but the C and C++ compilers"
            return Repair(description=description, recipe=Recipe(), only_compilers=True)
        return None

    def reconsider(self, attempt: Attempt, evidence: Evidence) -> Verdict:
        """Blame the sdist, not the system, for a missing file that no Debian package has."""
        findings = evidence.findings
        if not findings or attempt.lock is None or attempt.record:
            return attempt.verdict
        first, *others = findings
        kind, name = first.rule.find, first.subject or ""
        if kind not in ("header", "program"):
            return attempt.verdict
        quoted = any(f'include "{name}"' in line for line in first.evidence)
        opened = any(other.position == first.position for other in others)
        contents = self._debian.contents(attempt.lock.target.suite)
        if (quoted or opened) and not contents.find(kind, name):
            rule = next(rule for rule in rules() if rule.id == "source-file")
            return dataclasses.replace(first, rule=rule).verdict
        return attempt.verdict

    def _candidates(self, verdict: Verdict, lock: Lock, evidence: Evidence) -> Iterator[Repair]:
        if verdict.cause in (Cause.OUT_OF_MEMORY, Cause.PROCESS_LIMIT):
            if fewer := evidence.jobs // 2:
                yield Repair(description=f"compile {fewer} at a time", recipe=Recipe(jobs=fewer))
            return
        for finding in evidence.findings:
            rule = finding.rule
            if rule.find == "module":
                yield from self._requirement(finding, lock)
            elif rule.find:
                yield from self._system_package(finding, lock)
            yield from _constraints(finding, lock)
            if rule.recipe and self._would_matter(rule.recipe, evidence):
                description = f"set {_describe(rule.recipe)} ({rule.id})"
                yield Repair(
                    description=description, recipe=rule.recipe, speculative=rule.speculative
                )
        if verdict.cause == Cause.UNKNOWN and not evidence.findings:
            yield from self._requirements_of_its_day(lock)

    def _would_matter(self, recipe: Recipe, evidence: Evidence) -> bool:
        needs_cython = recipe.cythonize or "cython" in recipe.requires
        return not (
            (not recipe.accel and not evidence.native)
            or (recipe.jobs and evidence.jobs <= recipe.jobs)
            or (needs_cython and not any(path.endswith((".pyx", ".pxd")) for path in self._paths))
            or (recipe.rust and not any(path.endswith("Cargo.toml") for path in self._paths))
        )

    def _requirements_of_its_day(self, lock: Lock) -> Iterator[Repair]:
        if self._uploaded and lock.as_of and lock.wheels:
            day = self._uploaded.date()
            if (lock.as_of.date() - day).days > 365:
                description = f"use the build requirements of {day}"
                yield Repair(description=description, recipe=Recipe(as_of=day), speculative=True)

    def _requirement(self, finding: Finding, lock: Lock) -> Iterator[Repair]:
        module = finding.subject or ""
        name = canonicalize_name(module)
        project = PROJECT_OF.get(name, name)
        # A module of the project's own must never be taken for a stranger's project of that name.
        own = project == lock.sdist.name or has_module(self._paths, module)
        standard = module in sys.stdlib_module_names and name not in PROJECT_OF
        present = project in lock.wheel_versions
        if project[:1].isalnum() and project[-1].isalnum() and not (own or standard or present):
            description = f"add the build requirement {project}"
            yield Repair(description=description, recipe=Recipe(requires=(project,)))

    def _system_package(self, finding: Finding, lock: Lock) -> Iterator[Repair]:
        target, subject = lock.target, finding.subject or ""
        found = self._debian.contents(target.suite).find(finding.rule.find or "", subject)
        installed = {deb.name for deb in lock.debs}
        for package, folder in found:
            if package in installed:  # so it is there, but the build does not look for it there
                if folder and finding.rule.find == "header":
                    flags = (f"-idirafter{folder}",)
                    recipe = Recipe(cflags=flags, cxxflags=flags)
                    yield Repair(description=f"look for {subject} in {folder}", recipe=recipe)
                return
        for package, _ in found[:3]:
            wanted = sorted({*lock.recipe.apt, package})
            try:
                self._targets.layers(target, target.build_packages, wanted)
            except Refusal:
                continue  # it conflicts with what is already there
            description = f"install {package} for {subject}"
            yield Repair(description=description, recipe=Recipe(apt=(package,)))


def _constraints(finding: Finding, lock: Lock) -> Iterator[Repair]:
    for text in finding.rule.constraints:
        constraint = Requirement(text)
        version = lock.wheel_versions.get(constraint.name)
        if version and not constraint.specifier.contains(version, prereleases=True):
            recipe, speculative = Recipe(constraints=(text,)), finding.rule.speculative
            yield Repair(description=f"use {text}", recipe=recipe, speculative=speculative)


def _describe(recipe: Recipe) -> str:
    return ", ".join(
        f"{key} = {' '.join(value) if isinstance(value, tuple) else value}"
        for key, value in recipe.model_dump(exclude_unset=True).items()
    )
