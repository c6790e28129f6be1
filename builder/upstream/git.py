"""Fetches one commit of a git repository as a single file. Nothing is checked out on the host.

The file is what `git cat-file --batch` prints for the commit's objects, sorted by id. Unlike a
pack or a bundle, that is the same with every version of git. source_tree.py in images/ reads it.
"""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO

from builder import files
from builder.config import Settings
from builder.errors import MachineError, NotFound, UpstreamError
from builder.text import one_line, redact, size
from builder.upstream.cache import Cache
from builder.upstream.http import MAX_DOWNLOAD, SLOWEST_RATE

MAX_SECONDS = 3600  # for one git command
# Where builder is run by a git hook, these would point every command at that repository.
_OF_A_HOOK = ("GIT_DIR", "GIT_INDEX_FILE", "GIT_WORK_TREE")


class GitFailed(Exception):
    """Holds what git said, and its exit status unless it timed out."""

    def __init__(self, said: str, status: int | None) -> None:
        super().__init__(said)
        self.status = status


def git_environment(settings: Settings) -> dict[str, str]:
    """The variables to run git with: the user's own, and builder's proxy and certificates."""
    if not shutil.which("git"):
        raise MachineError("git is needed, and is not installed.", "Run `apt-get install git`.")
    inherited = {key: value for key, value in os.environ.items() if key not in _OF_A_HOOK}
    environment = inherited | {
        "GIT_ALLOW_PROTOCOL": "http:https:git:ssh",
        "GIT_HTTP_LOW_SPEED_LIMIT": str(SLOWEST_RATE // 10),
        "GIT_HTTP_LOW_SPEED_TIME": "120",
        "GIT_TERMINAL_PROMPT": "0",
    }
    if settings.proxy:
        environment |= dict.fromkeys(("http_proxy", "https_proxy"), settings.proxy)
    if settings.ca_bundle:
        environment["GIT_SSL_CAINFO"] = str(settings.ca_bundle)
    return environment


def run_git(
    arguments: Sequence[str],
    environment: Mapping[str, str],
    given: bytes = b"",
    output: IO[bytes] | None = None,
) -> bytes:
    """Run git, and return what it prints unless that goes to `output`. Raises GitFailed."""
    try:
        done = subprocess.run(
            ["git", *arguments],
            input=given,
            stdout=output or subprocess.PIPE,
            stderr=subprocess.PIPE,
            env=environment,
            timeout=MAX_SECONDS,
            check=True,
        )
    except subprocess.SubprocessError as error:
        said = getattr(error, "stderr", None) or b"it timed out"
        status = getattr(error, "returncode", None)
        raise GitFailed(one_line(redact(said.decode(errors="replace"))), status) from None
    return done.stdout or b""


class _Repository:
    """An empty repository to fetch `url` into."""

    def __init__(self, path: Path, url: str, environment: dict[str, str]) -> None:
        self._path, self._url, self._environment = path, url, environment
        self.git("init", "--quiet", "--bare", "--template=")

    def git(self, *arguments: str, given: bytes = b"") -> Path:
        """Run git, and return the file that holds what it printed."""
        output = self._path / "output"
        try:
            with output.open("wb") as file:
                run_git([f"--git-dir={self._path}", *arguments], self._environment, given, file)
        except GitFailed as error:
            raise UpstreamError(
                f"Cannot fetch {self._url}: {error}",
                "Check the address, the network and any proxy, then try again.",
            ) from None
        return output

    def fetch(self, commit: str, *options: str) -> None:
        try:
            self.git(*options, "fetch", "--quiet", "--depth=1", self._url, commit)
        except UpstreamError:
            # Some servers give only whole branches and tags.
            refs = (f"+refs/{kind}/*:refs/{kind}/*" for kind in ("heads", "tags"))
            self.git(*options, "fetch", "--quiet", self._url, *refs)

    def objects_of(self, commit: str) -> Path:
        kind = self.git("cat-file", "--batch-check=%(objecttype)", given=commit.encode())
        if kind.read_text().strip() != "commit":
            raise NotFound(f"{self._url} has no commit {commit}.", "Check the commit.")
        listed = self.git("rev-list", "--objects", "--no-object-names", "--max-count=1", commit)
        names = b"\n".join(sorted(listed.read_bytes().split()))
        sizes = self.git("cat-file", "--batch-check=%(objectsize)", given=names).read_text()
        if sum(map(int, sizes.split())) > MAX_DOWNLOAD:
            raise UpstreamError(f"The commit {commit} is over the limit of {size(MAX_DOWNLOAD)}.")
        return self.git("cat-file", "--batch", given=names)


def fetch_commit(url: str, commit: str, settings: Settings, cache: Cache, *, guarded: bool) -> Path:
    """Put a commit in the cache. `guarded` uses no login or setting of git's, and no redirect."""
    environment = git_environment(settings)
    with tempfile.TemporaryDirectory(".partial", dir=files.make_dirs(cache.root / "trees")) as home:
        options = []
        if guarded:
            environment |= _without_logins(home) | {"GIT_ALLOW_PROTOCOL": "http:https"}
            options = ["-c", "http.followRedirects=false"]
        repository = _Repository(Path(home), url, environment)
        repository.fetch(commit, *options)
        return cache.add(repository.objects_of(commit))


def is_open(url: str, settings: Settings, cache: Cache) -> bool:
    """Whether a repository can be read with no login."""
    environment = git_environment(settings) | {"GIT_ALLOW_PROTOCOL": "http:https:git"}
    with tempfile.TemporaryDirectory(".partial", dir=files.make_dirs(cache.root / "trees")) as home:
        try:
            repository = _Repository(Path(home), url, environment | _without_logins(home))
            repository.git("ls-remote", url, "HEAD")
        except UpstreamError:
            return False
    return True


def _without_logins(home: str) -> dict[str, str]:
    """The variables with which git finds none of the user's settings. `home` is an empty folder."""
    return {
        "HOME": home,
        "XDG_CONFIG_HOME": home,
        "NETRC": os.devnull,
        "GIT_CONFIG_NOSYSTEM": "1",
        "GIT_CONFIG_GLOBAL": os.devnull,
        "GIT_CONFIG_COUNT": "0",
        "GIT_ASKPASS": "false",
    }
