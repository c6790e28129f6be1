"""Names another release or target that would work, as far as upstream's wheels show one."""

import re
from collections.abc import Iterator, Sequence

from packaging.version import Version

from builder.model import Cause, Target, Verdict, shipped_targets
from builder.upstream import File, Project

# The failures that another release may not have.
_OF_THE_RELEASE = (
    Cause.BAD_SDIST,
    Cause.BUILD_TOOL_VERSION,
    Cause.COMPILE_ERROR,
    Cause.IMPORT_ERROR,
    Cause.INCOMPLETE_WHEEL,
    Cause.MISSING_BUILD_DEPENDENCY,
    Cause.MISSING_SOURCE_FILE,
    Cause.MISSING_SYSTEM_PACKAGE,
    Cause.NEEDS_NETWORK,
    Cause.REQUIRES_PYTHON,
    Cause.UNKNOWN,
    Cause.UNSUPPORTED_PLATFORM,
    Cause.WRONG_WHEEL,
)


def with_alternatives(verdict: Verdict, project: Project, version: str, target: Target) -> Verdict:
    """Add to a failure's remedy which release or target to take in its place."""
    if verdict.cause not in _OF_THE_RELEASE:
        return verdict
    own = project.release(version)
    later = [
        file
        for file in project.files
        if file.version > Version(version) and not file.version.is_prerelease
        if file.yanked is None and target.accepts(file.requires_python)
    ]
    ready = [*own, *later]
    if verdict.cause == Cause.INCOMPLETE_WHEEL:  # a pure wheel lacks as much
        ready = [file for file in ready if not file.filename.endswith("-any.whl")]
    said = [*_ready_made(ready, version, target)]
    if not said and _is_about_python(verdict):
        said = [*_by_python(own, later, target)]
    if not said and (sdists := [file.version for file in later if file.is_sdist]):
        said = [f"The latest release is {project.name}=={max(sdists)}."]
    return verdict.replace(remedy=" ".join(filter(None, [verdict.remedy, *said])) or None)


def _is_about_python(verdict: Verdict) -> bool:
    said = " ".join([verdict.detail or "", *verdict.evidence])
    names_it = re.search(r"\b_?Py[A-Z_]|[CP]ython\b", said)
    return verdict.cause in (Cause.REQUIRES_PYTHON, Cause.BUILD_TOOL_VERSION) or bool(names_it)


def _ready_made(files: Sequence[File], version: str, target: Target) -> Iterator[str]:
    """Name the first release that needs no build."""
    wheels = (file for file in files if file.tags and target.installs(file.tags))
    if first := min(wheels, key=lambda file: file.version, default=None):
        is_own = first.version == Version(version)
        release = "this release" if is_own else f"{first.name}=={first.version}"
        yield f"Upstream has a wheel of {release} that installs on {target.name}."


def _by_python(own: Sequence[File], later: Sequence[File], target: Target) -> Iterator[str]:
    """If upstream built a release only for other Pythons, name a target and a release that fit."""
    pythons = set(filter(None, map(_python_of, own)))
    if not pythons or target.python_digits in pythons:
        return
    kin = (one for one in shipped_targets().values() if one.architecture == target.architecture)
    if others := [one.name for one in kin if one.python_digits in pythons]:
        yield f"Upstream built this release for the Python of `--target {others[-1]}`."
    fitting = (file for file in later if _python_of(file) == target.python_digits)
    if first := min(fitting, key=lambda file: file.version, default=None):
        python = f"Python {target.python_short}"
        yield f"{first.name}=={first.version} is the first that it built for {python}."


def _python_of(file: File) -> str | None:
    """Give the digits of the one Python that a wheel is compiled for."""
    match = re.search(r"-cp(3\d+)-cp", file.filename)
    return match[1] if match else None
