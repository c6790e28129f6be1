"""From what a log shows to a change of recipe. A log can name packages only for the sandbox."""

import dataclasses
import posixpath
import re
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from builder.diagnose.downloads import Downloads
from builder.diagnose.rules import Finding, rules
from builder.errors import Refusal
from builder.model import Acceleration, Attempt, Cause, Lock, Recipe, Repair, Verdict
from builder.resolve.sdist import has_module
from builder.sandbox import Targets
from builder.sandbox.toolchains.rust import time_variables
from builder.upstream import Debian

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
# Programs that must come from the build's own environment, not from Debian.
PROJECT_OF_PROGRAM = {"cython": "cython", "f2py": "numpy", "pip": "pip", "pip3": "pip"}
# What comes of compiling against the wrong header.
_WRONG_HEADER = re.compile(
    "undeclared|not declared|unknown type name|does not name a type|undefined symbol"
    "|conflicting types|too (few|many) arguments|storage size|undefined type"
)
_BEYOND_REPAIR = (Cause.TIMEOUT, Cause.DISK_LIMIT, Cause.LOG_LIMIT, Cause.WRONG_WHEEL)


@dataclass(frozen=True)
class Evidence:
    """What an attempt left behind, beside its verdict, to choose a repair by."""

    findings: tuple[Finding, ...] = ()
    jobs: int = 1  # how many compilers ran at a time
    used: Acceleration = Acceleration.NONE


@dataclass(frozen=True)
class Repairer:
    """Proposes repairs for the attempts at one sdist."""

    paths: frozenset[str]  # of its files
    uploaded: datetime | None
    debian: Debian
    targets: Targets
    downloads: Downloads

    def propose(self, attempt: Attempt, evidence: Evidence) -> Repair | None:
        """Find the first repair that would change anything."""
        lock = attempt.lock
        if lock is None or attempt.verdict.cause in _BEYOND_REPAIR:
            return None
        for repair in self._candidates(attempt.verdict, lock, evidence):
            changes = repair.recipe and lock.recipe.merge(repair.recipe) != lock.recipe
            if changes and not (repair.speculative and attempt.record):
                return repair
        return None

    def reconsider(self, attempt: Attempt, evidence: Evidence) -> Verdict:
        """Name what it would download, or blame the sdist for a file that Debian lacks too."""
        findings = evidence.findings
        if not findings or attempt.lock is None or attempt.record:
            return attempt.verdict
        if attempt.verdict.cause == Cause.NEEDS_NETWORK:
            return self.downloads.explained(attempt.verdict, findings, attempt.lock)
        first, *others = findings
        kind, name = first.rule.find, first.subject or ""
        if kind not in ("header", "program") or first.rule.id == "spawned-program":
            return attempt.verdict
        opened = any(other.position == first.position for other in others)
        contents = self.debian.contents(attempt.lock.target)
        if (_is_quoted(first) or opened) and not contents.find(kind, name):
            return _left_out(first)
        return attempt.verdict

    def _candidates(self, verdict: Verdict, lock: Lock, evidence: Evidence) -> Iterator[Repair]:
        if verdict.cause in (Cause.OUT_OF_MEMORY, Cause.PROCESS_LIMIT):
            if fewer := evidence.jobs // 2:
                yield Repair(description=f"compile {fewer} at a time", recipe=Recipe(jobs=fewer))
            return
        # What is only for another platform is missing, but no package could help.
        elsewhere = Cause.UNSUPPORTED_PLATFORM
        foreign = {one.position for one in evidence.findings if one.rule.cause == elsewhere}
        for finding in evidence.findings:
            rule = finding.rule
            if rule.find and finding.position in foreign:
                continue
            program = posixpath.basename(finding.subject or "") if rule.find == "program" else ""
            if rule.find == "module":
                yield from self._requirement(finding.subject or "", lock)
            elif program in PROJECT_OF_PROGRAM:
                yield from self._requirement(PROJECT_OF_PROGRAM[program], lock)
            elif rule.find == "python-header":
                prefix, python = lock.target.python.rpartition("/bin/")[0], lock.target.python_short
                yield _look_in(f"{prefix}/include/python{python}/cpython", finding)
            elif rule.find:
                yield from self._system_package(finding, lock)
            yield from _constraints(finding, lock)
            if rule.id == "rust-error" and time_variables(64).items() <= lock.environment.items():
                description = "leave Rust's time_t at 32 bits, though Debian's libraries use 64"
                recipe = Recipe(environment=time_variables(32))
                yield Repair(description=description, recipe=recipe, speculative=True)
            if rule.recipe and self._would_matter(rule.recipe, evidence):
                description = f"set {_describe(rule.recipe)} ({rule.id})"
                yield Repair(
                    description=description, recipe=rule.recipe, speculative=rule.speculative
                )
        # These come after the others, so that Debian's library is preferred to a download.
        yield from self.downloads.repairs(verdict, evidence.findings, lock)
        if verdict.cause == Cause.UNKNOWN and not evidence.findings:
            yield from self._requirements_of_its_day(lock)
        if verdict.cause in (Cause.UNKNOWN, Cause.COMPILE_ERROR):
            yield from _numpy_of_its_day(lock)

    def _would_matter(self, recipe: Recipe, evidence: Evidence) -> bool:
        needs_cython = recipe.cythonize or "cython" in recipe.requires
        return not (
            (recipe.jobs and evidence.jobs <= recipe.jobs)
            or (needs_cython and not any(path.endswith((".pyx", ".pxd")) for path in self.paths))
            or (recipe.rust and not any(path.endswith("Cargo.toml") for path in self.paths))
        )

    def _requirements_of_its_day(self, lock: Lock) -> Iterator[Repair]:
        if self.uploaded and lock.as_of and lock.wheels:
            day = self.uploaded.date()
            if (lock.as_of.date() - day).days > 365:
                description = f"use the build requirements of {day}"
                yield Repair(description=description, recipe=Recipe(as_of=day), speculative=True)

    def _requirement(self, module: str, lock: Lock) -> Iterator[Repair]:
        name = canonicalize_name(module)
        project = PROJECT_OF.get(name, name)
        # A module of the project's own must never be taken for a stranger's project of that name.
        own = project == lock.sdist.name or has_module(self.paths, module)
        standard = module in sys.stdlib_module_names and name not in PROJECT_OF
        present = project in lock.wheel_versions
        if project[:1].isalnum() and project[-1].isalnum() and not (own or standard or present):
            description = f"add the build requirement {project}"
            yield Repair(description=description, recipe=Recipe(requires=(project,)))

    def _system_package(self, finding: Finding, lock: Lock) -> Iterator[Repair]:
        target, subject = lock.target, finding.subject or ""
        found = self.debian.contents(target).find(finding.rule.find or "", subject)
        installed = {deb.name for deb in lock.debs}
        for package, folder in found:
            if package in installed:  # so it is there, but the build does not look for it there
                if folder and finding.rule.find == "header":
                    yield _look_in(folder, finding)
                return
        for package, _ in found[:3]:
            wanted = sorted({*lock.recipe.apt, package})
            try:
                self.targets.layers(target, target.build_packages, wanted)
            except Refusal:
                continue  # it conflicts with what is already there
            yield Repair(
                description=f"install {package} for {subject}",
                recipe=Recipe(apt=(package,)),
                if_wrong_header=_left_out(finding) if _is_quoted(finding) else None,
            )


def wrong_header(attempts: Sequence[Attempt]) -> Verdict | None:
    """Blame a header that the sdist left out, if the code does not fit Debian's of that name."""
    last = attempts[-1].verdict.detail or ""
    for repair in (one.repair for one in reversed(attempts) if _WRONG_HEADER.search(last)):
        if repair and repair.recipe and (verdict := repair.if_wrong_header):
            detail = f"{verdict.detail} The one in {repair.recipe.apt[0]} does not fit. {last}"
            return verdict.replace(detail=detail)
    return None


def _is_quoted(finding: Finding) -> bool:
    """Whether a header is included as a project includes its own."""
    return any(f'include "{finding.subject}"' in line for line in finding.evidence)


def _left_out(finding: Finding) -> Verdict:
    rule = next(rule for rule in rules() if rule.id == "source-file")
    return dataclasses.replace(finding, rule=rule).verdict


def _numpy_of_its_day(lock: Lock) -> Iterator[Repair]:
    """Give up the shared numpy, which a recent project may find too old. Any `as_of` does that."""
    is_built = any(wheel.name == "numpy" and wheel.lock for wheel in lock.wheels)
    if is_built and lock.as_of and (day := lock.as_of.date()) > lock.target.released:
        recipe = Recipe(as_of=lock.recipe.as_of or day)
        yield Repair(description=f"use the numpy of {day}", recipe=recipe, speculative=True)


def _look_in(folder: str, finding: Finding) -> Repair:
    flags = (f"-idirafter{folder}",)
    description = f"look for {finding.subject} in {folder}"
    return Repair(description=description, recipe=Recipe(cflags=flags, cxxflags=flags))


def _constraints(finding: Finding, lock: Lock) -> Iterator[Repair]:
    for text in finding.rule.constraints:
        constraint = Requirement(text)
        version = lock.wheel_versions.get(constraint.name)
        if version and not constraint.specifier.contains(version, prereleases=True):
            recipe, speculative = Recipe(constraints=(text,)), finding.rule.speculative
            yield Repair(description=f"use {text}", recipe=recipe, speculative=speculative)


def _describe(recipe: Recipe) -> str:
    values = recipe.model_dump(exclude_unset=True)
    values |= values.pop("environment", {})
    return ", ".join(
        f"{key} = {' '.join(value) if isinstance(value, tuple) else value}"
        for key, value in values.items()
    )
