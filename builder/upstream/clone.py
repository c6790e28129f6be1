"""Clones a repository that a person has named, with its history and its submodules."""

from collections.abc import Callable
from pathlib import Path
from urllib.parse import urlsplit

from builder.config import Settings
from builder.errors import UpstreamError, UsageError
from builder.text import redact
from builder.upstream.git import GitFailed, git_environment, run_git

MAX_DEPTH = 10  # of submodules


def clone(
    url: str, revision: str | None, folder: Path, settings: Settings, allows: Callable[[str], bool]
) -> None:
    """Check a revision out in `folder`. `allows` judges a submodule on another server."""
    environment = git_environment(settings)
    if url.startswith("file:"):
        environment["GIT_ALLOW_PROTOCOL"] += ":file"

    def git(place: Path, *arguments: str) -> str:
        # The user's own line ends must not change what a commit builds to.
        options = ("-C", str(place), "-c", "core.autocrlf=false", "-c", "core.eol=lf")
        return run_git([*options, *arguments], environment).decode(errors="replace").strip()

    def add_submodules(place: Path, depth: int) -> None:
        if not (place / ".gitmodules").is_file():
            return
        if depth >= MAX_DEPTH:
            raise UsageError(f"{redact(url)} nests submodules more than {MAX_DEPTH} deep.")
        git(place, "submodule", "--quiet", "init")  # this makes their addresses absolute
        for entry in git(place, "config", "--local", "--null", "--list").split("\0"):
            key, _, address = entry.partition("\n")
            is_address = key.startswith("submodule.") and key.endswith(".url")
            if is_address and not (_same_server(address, url) or allows(address)):
                raise UsageError(
                    f"{redact(url)} has a submodule on another server: {redact(address)}.",
                    "Allow that host in source_hosts, or clone it yourself and name the folder.",
                )
        git(place, "submodule", "--quiet", "update", "--checkout")
        for inner in git(place, "submodule", "--quiet", "foreach", "pwd").splitlines():
            add_submodules(Path(inner), depth + 1)

    try:
        git(folder, "clone", "--quiet", "--no-checkout", "--origin=origin", "--", url, ".")
        git(folder, "checkout", "--quiet", "--detach", _commit(git, folder, url, revision), "--")
        add_submodules(folder, 0)
    except GitFailed as error:
        raise UpstreamError(
            f"Cannot clone {redact(url)}: {error}",
            "Check the address, the network and git's login, then try again.",
        ) from None


def _commit(git: Callable[..., str], folder: Path, url: str, revision: str | None) -> str:
    for name in (revision, f"origin/{revision}") if revision else ("HEAD",):
        try:
            return git(folder, "rev-parse", "--verify", f"{name}^{{commit}}")
        except GitFailed:
            continue
    try:  # such as refs/pull/1/head, or a commit that is on no branch
        git(folder, "fetch", "--quiet", "origin", revision or "HEAD")
    except GitFailed:
        detail = f"{redact(url)} has no revision {revision or 'HEAD'}."
        raise UsageError(detail, "Give a commit, tag or branch that it has.") from None
    return "FETCH_HEAD"


def _same_server(one: str, other: str) -> bool:
    try:
        return urlsplit(one)[:2] == urlsplit(other)[:2]
    except ValueError:
        return False
