"""The downloads that an sdist itself pins: meson's wraps, and git crates in a Cargo.lock."""

import configparser
import contextlib
import re
import tomllib
from collections.abc import Iterable
from dataclasses import dataclass
from urllib.parse import parse_qsl, urlsplit

from builder.model import Download

Group = tuple[Download, ...]  # a build that needs one of these needs them all


@dataclass(frozen=True)
class GitCrates:
    """The crates that a Cargo.lock takes from one commit."""

    download: Download
    reference: dict[str, str]  # how Cargo.toml names the commit: by `branch`, `tag` or `rev`
    names: list[str]


def git_crates(lockfiles: Iterable[str]) -> list[GitCrates]:
    """Read lockfiles that `locked_crates` has accepted. cargo will report a bad address."""
    found: dict[str, GitCrates] = {}
    for text in lockfiles:
        for entry in tomllib.loads(text).get("package", []):
            source = entry.get("source", "")
            if source.startswith("git+"):
                with contextlib.suppress(ValueError):
                    parts = urlsplit(source.removeprefix("git+"))
                    address = parts._replace(query="", fragment="").geturl()
                    download = Download(git=address, commit=parts.fragment)
                    crates = GitCrates(download, dict(parse_qsl(parts.query)), [])
                    found.setdefault(source, crates).names.append(str(entry["name"]))
    return list(found.values())


def wrap_downloads(text: str) -> Group:
    """Read a wrap. meson will report one that is malformed."""
    wrap = configparser.ConfigParser(interpolation=None)
    try:
        wrap.read_string(text)
        kind = next(name for name in wrap.sections() if name.startswith("wrap-"))
        values = wrap[kind]
        found = [
            Download(url=values[f"{part}_url"], sha256=values.get(f"{part}_hash"))
            for part in ("source", "patch")
            if f"{part}_url" in values
        ]
        if kind == "wrap-git":
            revision = values["revision"]
            key = "commit" if re.fullmatch("[0-9a-fA-F]{40}", revision) else "ref"
            found.append(Download.model_validate({"git": values["url"], key: revision}))
    except (configparser.Error, KeyError, StopIteration, ValueError):
        return ()
    return tuple(found)


def pinned_groups(wraps: Iterable[str], cargo_locks: Iterable[str]) -> list[Group]:
    crates = tuple(dict.fromkeys(one.download for one in git_crates(cargo_locks)))
    return [crates, *map(wrap_downloads, wraps)]
