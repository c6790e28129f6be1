"""Which release a specifier means, and which of its files a target can use, by pip's rules."""

import bisect
import re
from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from builder.errors import Refusal, UsageError
from builder.model import Cause, Target
from builder.model.indexes import ALL
from builder.upstream import File, Project


def parse_spec(text: str) -> Requirement:
    """Parse a requirement that a person wrote, and normalise its name."""
    try:
        requirement = Requirement(text.strip())
    except (InvalidRequirement, RecursionError):
        slip = re.fullmatch(r"([\w.-]+)\s*[=@:\s]\s*(\d\S*)", text.strip())
        example = f"{slip[1]}=={slip[2]}" if slip else "name, name==1.0 or 'name>=1.0'"
        raise UsageError(f"{text[:200]!r} is not a requirement.", f"Write {example}.") from None
    if requirement.url:
        example = f"{requirement.name}=={requirement.url}"
        raise UsageError(
            f"{requirement.name} is given by URL, which is not supported.",
            f"Write {example}." if requirement.url[0].isdigit() else "Give an sdist or a git+URL.",
        )
    requirement.name = canonicalize_name(requirement.name)
    if len(requirement.name) > 200:
        raise UsageError("A project name is over the limit of 200 characters.", "Check the name.")
    return requirement


def is_pin(specifier: SpecifierSet) -> bool:
    return any(one.operator in ("==", "===") and "*" not in one.version for one in specifier)


def pinned(specifier: SpecifierSet) -> str | None:
    """Return the one version that a specifier allows with `==`, if it has one."""
    versions = [one.version for one in specifier if one.operator == "==" and "*" not in one.version]
    fits = versions and specifier.contains(versions[0], prereleases=True)
    return str(Version(versions[0])) if fits else None


def with_choice(choices: dict[str, bool], names: str, choice: bool) -> dict[str, bool]:
    """Apply one of two opposite options of pip's, whose value lists projects, :all: or :none:."""
    for name in filter(None, map(str.strip, names.split(","))):
        if name == ALL:
            choices = {ALL: choice}
        elif name == ":none:":
            choices = {key: value for key, value in choices.items() if value != choice}
        else:
            choices = choices | {canonicalize_name(name): choice}
    return choices


class Prereleases:
    """What pip's --pre, --all-releases and --only-final say, with the last word on each name."""

    def __init__(self) -> None:
        self._allowed: dict[str, bool] = {}

    def set(self, names: str, *, allowed: bool) -> None:
        self._allowed = with_choice(self._allowed, names, allowed)

    def of(self, name: str) -> bool | None:
        """Whether a project's pre-releases count. None leaves that to its specifier."""
        return self._allowed.get(name, self._allowed.get(ALL))


def eligible(
    files: Iterable[File],
    specifier: SpecifierSet,
    as_of: datetime | None = None,
    prereleases: bool | None = None,
) -> list[list[File]]:
    """List the matching releases, newest first, each as its files."""
    releases: dict[Version, list[File]] = defaultdict(list)
    for file in files:
        if not (as_of and file.uploaded and file.uploaded > as_of):
            releases[file.version].append(file)
    matching = {v: f for v, f in releases.items() if specifier.contains(v, prereleases=True)}
    present = {v: [file for file in f if file.yanked is None] for v, f in matching.items()}
    if any(present.values()) or not is_pin(specifier):
        matching = {version: files for version, files in present.items() if files}
    finals = [version for version in matching if not version.is_prerelease]
    if prereleases is None:
        prereleases = specifier.prereleases or not finals
    versions = list(matching) if prereleases else finals
    return [matching[version] for version in sorted(versions, reverse=True)]


def usable(file: File, target: Target) -> bool:
    """Whether the target can install this wheel, or may build this sdist."""
    fits = file.tags is None or target.installs(file.tags)
    return fits and target.accepts(file.requires_python)


def best_wheel(files: Iterable[File], target: Target) -> File | None:
    ranks = target.tag_ranks

    def merit(file: File) -> tuple[object, ...]:
        rank = min(ranks.get(tag, len(ranks)) for tag in file.tags or ())
        return file.yanked is None, -rank, file.build, file.filename

    wheels = [file for file in files if not file.is_sdist and usable(file, target)]
    return max(wheels, key=merit, default=None)


def best_sdist(files: Iterable[File]) -> File | None:
    return min(
        (file for file in files if file.is_sdist),
        key=lambda f: (f.yanked is not None, not f.filename.endswith(".tar.gz"), f.filename),
        default=None,
    )


def choose(
    project: Project, specifier: SpecifierSet, target: Target, prereleases: bool | None = None
) -> Version:
    """Choose the newest release to build. One that cannot be built comes last, to say why."""
    sdists = [file for file in project.files if file.is_sdist]
    for files in ([file for file in sdists if usable(file, target)], sdists, project.files):
        if found := eligible(files, specifier, None, prereleases):
            return found[0][0].version
    if project.quarantined:
        raise quarantined(project.name)
    if project.remark:
        detail = f"No release matches {project.name}{specifier} ({project.remark})."
        raise Refusal(Cause.NOT_FOUND, detail, "Check the name, the version and the source.")
    if not project.files:
        where = "No private source" if project.private else "Upstream"
        verb = "has a" if project.private else "has no"
        raise Refusal(
            Cause.NOT_FOUND, f"{where} {verb} project named {project.name}.", "Check the name."
        )
    if eligible(project.files, specifier):
        detail = f"Only pre-releases match {project.name}{specifier}."
        raise Refusal(Cause.NOT_FOUND, detail, "Leave it out of --only-final.")
    if any(specifier.contains(file.version, prereleases=True) for file in project.files):
        raise Refusal(
            Cause.NOT_FOUND,
            f"Every release that matches {project.name}{specifier} is yanked.",
            "Name one with == to build it anyway.",
        )
    near = ", ".join(map(str, nearest({file.version for file in project.files}, specifier)))
    raise Refusal(
        Cause.NOT_FOUND,
        f"No release matches {project.name}{specifier}; the nearest versions are {near}.",
        "Choose one of them.",
    )


def quarantined(name: str) -> Refusal:
    return Refusal(
        Cause.QUARANTINED,
        f"Upstream has put {name} in quarantine, as it does with malware.",
        "Do not install it. Its wheels here are withheld for as long as that lasts.",
    )


def nearest(versions: set[Version], specifier: SpecifierSet) -> list[Version]:
    """List a few versions around the one that was asked for."""
    ordered = sorted(versions)
    try:
        wanted = min(Version(one.version.removesuffix(".*")) for one in specifier)
    except ValueError:
        return ordered[-6:]
    start = min(bisect.bisect(ordered, wanted) - 3, len(ordered) - 6)
    return ordered[max(start, 0) :][:6]
