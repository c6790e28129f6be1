"""Reads a folder or a `git+URL` in the forms that pip takes."""

import os
import re
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from urllib.parse import parse_qsl, unquote, urlsplit

from packaging.markers import InvalidMarker, Marker
from packaging.utils import canonicalize_name

from builder.errors import UsageError
from builder.resolve.lines import GitRevision, OwnProject, normalised
from builder.text import one_line, redact

GIT_SCHEMES = ("https", "http", "ssh", "git", "file")
_NAMED = re.compile(r"([A-Za-z0-9][\w.-]*)\s*(\[[\w\s,.-]*\])?\s*@\s*((?:[a-z+]+:|[./]).*)", re.S)
_EXTRAS = re.compile(r"(.*?)(\[[\w\s,.-]*\])?", re.S)


def names_a_place(text: str) -> bool:
    """Whether a requirement is a path or an address, and not the name of a release."""
    head = text.partition(";")[0].strip()
    if head.startswith((".", "~", "file:")) or "/" in head or "\\" in head:
        return True
    return bool(re.search(r"[;\[]", text)) and is_project(Path(text.strip()))


def parse(text: str, origin: str, bases: Sequence[Path]) -> OwnProject:
    """Read `./folder[extra]`, `name @ git+URL@REV; marker` and their like.

    A relative folder is looked for in each of the `bases`.
    """
    plain, extras_text = _split_extras(text.strip())
    for written, chosen in ((text.strip(), ""), (plain, extras_text)):
        # A folder's own name may have what would otherwise begin its extras or a marker.
        if re.search(r"[;\[#]", written) and any(_is_project_at(written, base) for base in bases):
            names = normalised(re.findall(r"[\w.-]+", chosen))
            return OwnProject(folder(written, bases), origin, extras=names)
    location, _, marker_text = text.strip().partition(";")
    name = extras = None
    if named := _NAMED.fullmatch(location):
        name, extras, location = named.groups()
    location, trailing = _split_extras(location.strip().strip("\"'"))
    location, _, fragment = location.partition("#") if ":" in location else (location, "", "")
    options = dict(parse_qsl(fragment))
    egg, egg_extras = _split_extras(options.get("egg", ""))
    subdirectory = options.get("subdirectory", "")

    place: Path | GitRevision
    if location.lower().startswith("git+"):
        parts = urlsplit(location[4:])
        path, at, revision = parts.path.rpartition("@")
        url = parts._replace(path=path if at else parts.path).geturl()
        place = git_revision(url, unquote(revision) if at else None, subdirectory)
    elif location.startswith("file:"):
        place = folder(f"{unquote(urlsplit(location).path)}/{subdirectory}", bases)
    elif re.match(r"[\w+]+://|(hg|svn|bzr)\+", location):
        raise UsageError(
            f"{one_line(redact(location), 120)} is neither a folder nor a git+URL.",
            "Write git+ before a repository's address, or download an sdist and list that file.",
        )
    else:
        place = folder(location, bases)
    try:
        marker = Marker(marker_text) if marker_text.strip() else None
    except (InvalidMarker, RecursionError):
        raise UsageError(f"{marker_text.strip()[:200]!r} is not a marker.", "Correct it.") from None
    return OwnProject(
        place,
        origin,
        canonicalize_name(name or egg) or None,
        normalised(re.findall(r"[\w.-]+", extras or trailing or egg_extras)),
        lambda target: target.applies(marker),
    )


def _split_extras(text: str) -> tuple[str, str]:
    match = _EXTRAS.fullmatch(text)
    assert match  # any text does
    return match[1], match[2] or ""


def folder(text: str, bases: Sequence[Path]) -> Path:
    """Find a project's folder, in the first of the `bases` that has it."""
    places = [base / Path(text.replace("\\", "/")).expanduser() for base in bases]
    for place in places:
        if is_project(place):
            return place.resolve()
    if any(place.is_dir() for place in places):
        raise UsageError(
            f"The folder {text} has neither a pyproject.toml nor a setup.py.",
            "Name the project's own folder, or give its requirements file with -r.",
        )
    if any(place.is_file() for place in places):
        raise UsageError(
            f"{text} is neither an sdist nor a folder.",
            "Name the project's folder. A wheel file cannot be built from.",
        )
    raise UsageError(f"There is no folder {one_line(text, 200)}.", "Check the path.")


def _is_project_at(text: str, base: Path) -> bool:
    return is_project(base / os.path.expanduser(text))


def is_project(place: Path) -> bool:
    return any(os.path.isfile(place / name) for name in ("pyproject.toml", "setup.py"))


def git_revision(url: str, revision: str | None, subdirectory: str | None) -> GitRevision:
    """Check what will be handed to git, so that none of it can pass for an option."""
    if scp := re.fullmatch(r"(\w+@[\w.-]+):(?!//)/?(.+)", url):  # as Poetry writes it
        url = f"ssh://{scp[1]}/{scp[2]}"
    if not re.match(rf"({'|'.join(GIT_SCHEMES)})://(?!-)\S+$", url):
        raise UsageError(
            f"{one_line(redact(url), 120)} is not the address of a git repository.",
            "Write it like git+https://example.org/x.git@v1 or git+ssh://git@example.org/x.git.",
        )
    if revision is not None and not re.fullmatch(r"\w[\w./+-]*", revision):
        raise UsageError(f"{revision[:80]!r} is not a revision.", "Give a commit, tag or branch.")
    inner = PurePosixPath(subdirectory or ".")
    if inner.is_absolute() or ".." in inner.parts:
        raise UsageError(f"The subdirectory {inner} is outside the repository.", "Correct it.")
    return GitRevision(url, revision, "/".join(inner.parts))
