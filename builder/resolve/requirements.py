"""Reads what people have: requirements files, pyproject.toml and pylock.toml."""

import hashlib
import os
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from builder import files
from builder.errors import UsageError
from builder.model.target import Target
from builder.resolve.provider import Dependency
from builder.resolve.releases import parse_spec
from builder.text import one_line, redact
from builder.upstream.pages import SDIST_SUFFIXES

MAX_DEPTH = 20
MAX_FILES = 200
MAX_LINE = 200_000
MAX_REQUIREMENTS = 5000
_INCLUDE = re.compile(r"(?:(-r|-c)\s*|(--requirement|--constraint)[=\s]\s*)(\S.*)")
_INDEX = (
    "-i",
    "--index-url",
    "--extra-index-url",
    "-f",
    "--find-links",
    "--no-index",
    "--trusted-host",
)
_HARMLESS = ("--require-hashes", "--prefer-binary", "--use-feature")
_IGNORED = ("--no-binary", "--only-binary", "--pre")
_TYPOGRAPHY = str.maketrans("\u201c\u201d\u2018\u2019", "\"\"''")


@dataclass(frozen=True)
class Line:
    """One requirement, and where it was written."""

    requirement: Requirement
    origin: str  # the file and line, or "the command line"
    hashes: frozenset[str] = frozenset()
    groups: frozenset[str] = frozenset()  # the chosen groups of the lock file that it is from

    def applies_to(self, target: Target) -> bool:
        return target.applies(self.requirement.marker, groups=self.groups)

    def as_dependency(self) -> Dependency:
        asker = f"{Dependency.of(self.requirement)} ({self.origin})"
        return Dependency.of(self.requirement, (asker,), self.hashes)


@dataclass
class Requirements:
    lines: list[Line] = field(default_factory=list)
    constraints: list[Line] = field(default_factory=list)
    sdists: list[Path] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def read(
    path: Path, into: Requirements | None = None, *, constraints: bool = False
) -> Requirements:
    """Read a file, and report at once every line that cannot be used."""
    reader = _Reader(into or Requirements())
    reader.file(path, constraints, ())
    if reader.problems:
        more = f"\n... and {len(reader.problems) - 10} more" if reader.problems[10:] else ""
        raise UsageError("\n".join(reader.problems[:10]) + more)
    return reader.found


def _logical_lines(text: str) -> Iterator[tuple[int, str]]:
    """Join continued lines and drop comments. Each comes with its first line number."""
    parts: list[str] = []
    first = 1
    for number, line in enumerate([*text.split("\n"), ""], 1):
        first = first if parts else number
        comment = re.search(r"(?:^|\s)#", line)
        line = (line[: comment.start()] if comment else line).rstrip()
        if line.endswith("\\"):
            parts.append(line[:-1])
        else:
            if joined := "".join([*parts, line]).strip():
                yield first, joined
            parts = []


class _Reader:
    def __init__(self, found: Requirements) -> None:
        self.found = found
        self.problems: list[str] = []
        self.count = 0

    def file(self, path: Path, constraints: bool, parents: tuple[Path, ...]) -> None:
        self.count += 1
        if path.resolve() in parents:
            raise UsageError(f"{path} includes itself.", "Remove that line.")
        if len(parents) >= MAX_DEPTH or self.count > MAX_FILES:
            raise UsageError(f"More than {MAX_DEPTH} levels or {MAX_FILES} files are included.")
        if path.suffix.lower() == ".toml":
            self._toml(path, constraints)
            return
        for number, text in _logical_lines(files.read_text(path)):
            origin = f"{path}:{number}"
            try:
                if len(text) > MAX_LINE:
                    raise UsageError(f"The line is over the limit of {MAX_LINE:,} characters.")
                self._line(text, origin, path, constraints, (*parents, path.resolve()))
            except UsageError as error:
                self.problems.append(f"{origin}: {redact(error.message)} {error.remedy}".strip())
            if len(self.problems) > 100 or self.count > MAX_FILES:
                return

    def _line(
        self, text: str, origin: str, path: Path, constraints: bool, parents: tuple[Path, ...]
    ) -> None:
        text = re.sub(r"\$\{([A-Z0-9_]+)\}", lambda m: os.environ.get(m[1], m[0]), text)
        text = text.translate(_TYPOGRAPHY)
        option = re.match(r"--[\w-]+|-\w", text)
        if include := _INCLUDE.fullmatch(text):
            name = include[3].strip("\"'").replace("\\", "/")
            if "://" in name:
                raise UsageError("Files are not included by URL.", "Download it first.")
            is_constraint = (include[1] or include[2]).lstrip("-").startswith("c")
            self.file(path.parent / name, constraints or is_constraint, parents)
        elif option and option[0] in _INDEX:
            self.found.warnings.append(
                f"{origin}: {option[0]} is not followed; packages come from upstream_url "
                "and private.index_url."
            )
        elif option and option[0] in _IGNORED:
            self.found.warnings.append(f"{origin}: {option[0]} is ignored.")
        elif option and option[0] in ("-e", "--editable"):
            raise UsageError(
                f"Editable requirements ({one_line(text, 80)}) are not supported.",
                "Make an sdist with `python -m build --sdist` and list that file.",
            )
        elif option:
            if option[0] not in _HARMLESS:
                raise UsageError(f"The option {option[0]} is not supported.", "Remove it.")
        else:
            self._requirement(text, origin, path, constraints)

    def _requirement(self, text: str, origin: str, path: Path, constraints: bool) -> None:
        spec, *options = re.split(r"\s(?=--[a-z])", text, maxsplit=1)
        spec = spec.strip()
        if "://" in spec or spec.startswith(("git+", "hg+", "svn+", "bzr+")):
            raise UsageError(
                f"URL and VCS requirements ({one_line(spec, 120)}) are not supported.",
                "Make or download an sdist, and list that file.",
            )
        if spec.lower().endswith(SDIST_SUFFIXES) and not constraints:
            places = [path.parent / spec.replace("\\", "/"), Path(spec)]
            found = next((place for place in places if os.path.isfile(place)), None)
            if found is None:
                raise UsageError(f"There is no file {spec}.", "Check the path.")
            hashes = _hashes("".join(options))
            if hashes and not files.has_hash(found, hashes):
                raise UsageError(
                    f"{spec} does not have the given hash; it has sha256:{files.sha256(found)}.",
                    "Check where the file came from before you change the hash.",
                )
            self.found.sdists.append(found)
        elif spec.startswith((".", "/")) or spec.lower().endswith(".whl"):
            raise UsageError(
                f"Folders and wheel files ({one_line(spec, 120)}) are not supported.",
                "Make an sdist with `python -m build --sdist` and list that file.",
            )
        else:
            self._add(Line(parse_spec(spec), origin, _hashes("".join(options))), constraints)

    def _add(self, line: Line, constraints: bool) -> None:
        (self.found.constraints if constraints else self.found.lines).append(line)
        if len(self.found.lines) + len(self.found.constraints) > MAX_REQUIREMENTS:
            raise UsageError(f"There are more than {MAX_REQUIREMENTS:,} requirements.")

    def _toml(self, path: Path, constraints: bool) -> None:
        data = files.read_toml(path)
        try:
            entries = _pylock(data, path) if "lock-version" in data else _pyproject(data, path)
            for line in entries:
                self._add(line, constraints)
        except (KeyError, TypeError, AttributeError, ValueError) as error:
            raise UsageError(
                f"{path} is malformed: {error!r}.", "Correct or regenerate it."
            ) from None


def _hashes(text: str) -> frozenset[str]:
    try:
        words = shlex.split(text.replace("--hash=", "--hash "))
    except ValueError:
        words = [text]
    if len(words) % 2 or set(words[::2]) - {"--hash"}:
        raise UsageError("Only --hash may follow a requirement.", "Put build options in a recipe.")
    for value in words[1::2]:
        algorithm, _, digest = value.lower().partition(":")
        strong = algorithm in ("sha256", "sha384", "sha512")
        if not (
            strong and re.fullmatch(f"[0-9a-f]{{{hashlib.new(algorithm).digest_size * 2}}}", digest)
        ):
            raise UsageError(
                f"{value[:80]!r} is not a hash.", "Write --hash=sha256:<64 hex digits>."
            )
    return frozenset(value.lower() for value in words[1::2])


def _pyproject(data: dict[str, Any], path: Path) -> Iterator[Line]:
    project = data.get("project", {})
    poetry = "dependencies" in data.get("tool", {}).get("poetry", {})
    if (
        not project
        or "dependencies" in project.get("dynamic", [])
        or (poetry and "dependencies" not in project)
    ):
        raise UsageError(
            f"{path} does not list its dependencies under [project].",
            "Export them to a requirements file, or build the project's sdist with --with-deps.",
        )
    listed = project.get("dependencies", [])
    if not isinstance(listed, list):
        raise TypeError("dependencies must be a list")
    for number, text in enumerate(listed, 1):
        origin = f"{path}: dependency {number}"
        try:
            yield Line(parse_spec(text), origin)
        except UsageError as error:
            raise UsageError(f"{origin}: {redact(error.message)}", error.remedy) from None


def _pylock(data: dict[str, Any], path: Path) -> Iterator[Line]:
    from packaging.pylock import Pylock, PylockValidationError

    try:
        lock = Pylock.from_dict(data)
    except PylockValidationError as error:
        raise UsageError(f"{path} is not a valid pylock: {error}.", "Regenerate it.") from None
    groups = frozenset(map(canonicalize_name, lock.default_groups or ()))
    for package in lock.packages:
        if package.is_direct or package.version is None:
            raise UsageError(
                f"{path}: {package.name} is not a release from an index, which is not supported.",
                "Export the lock without it, and give its sdist on the command line.",
            )
        requirement = parse_spec(f"{package.name}=={package.version}")
        requirement.marker = package.marker
        hashes = (
            f"{algorithm}:{digest}".lower()
            for file in (package.sdist, *(package.wheels or ()))
            if file
            for algorithm, digest in file.hashes.items()
            if algorithm.lower() in hashlib.algorithms_guaranteed
        )
        yield Line(requirement, f"{path}: {package.name}", frozenset(hashes), groups)
