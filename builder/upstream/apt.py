"""A Debian release: apt, with a state directory of our own, says which .debs a set needs."""

import contextlib
import functools
import getpass
import json
import os
import re
import shutil
import subprocess
from collections.abc import Iterable, Sequence
from pathlib import Path
from urllib.parse import unquote

from builder import files
from builder.config import Settings
from builder.errors import MachineError, NotFound, Refusal, UpstreamError
from builder.keys import key_of
from builder.model.causes import Cause
from builder.model.inputs import Deb
from builder.text import one_line, redact
from builder.upstream.cache import Cache
from builder.upstream.http import Http

ESSENTIAL = "?essential"
MAX_RELEASE = 8 << 20
_UPDATE = ("update", "-o", "APT::Update::Error-Mode=any")
_NO_KEY = (
    "This machine's debian-archive-keyring is older than that release. Download the package from "
    "Debian, unpack it with `dpkg -x`, and set debian_keyring to its debian-archive-keyring.gpg."
)
_NO_SUITE = "Check debian_mirror. For a release that Debian has archived, set debian_archive."


class DebGone(NotFound):
    """The mirror has dropped a package that the saved lists name."""


@functools.cache
def default_mirror() -> str:
    """Find the machine's own Debian mirror, or on other systems mmdebstrap's default."""
    if shutil.which("apt-get"):
        query = ["apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian"]
        listed = subprocess.run(query, capture_output=True, text=True, check=False).stdout
        for address in listed.split():
            if address.startswith(("http://", "https://")):
                return address.rstrip("/") + "/"
    if script := shutil.which("mmdebstrap"):
        text = Path(script).read_text(errors="replace")
        if match := re.search(r"""['"](https?://[\w.-]+/debian)/?['"]""", text):
            return match[1] + "/"
    raise MachineError(
        "No Debian mirror is known.", "Run `apt-get install mmdebstrap`, or set debian_mirror."
    )


def _lacks_key(said: str) -> bool:
    return "NO_PUBKEY" in said or "Missing key" in said  # gpgv's words, and Sequoia's


def _reasons(result: subprocess.CompletedProcess[str]) -> str:
    """Say why apt refused. It lists the unmet dependencies on stdout."""
    return f"{result.stdout.partition('unmet dependencies:')[2]} {result.stderr}"


@functools.lru_cache(16)
def _key_of_file(path: Path, modified: float) -> str:
    return key_of(path.read_text())


class Archive:
    """One suite for one architecture."""

    def __init__(self, settings: Settings, http: Http, cache: Cache, suite: str, arch: str) -> None:
        self._settings, self._http, self._cache = settings, http, cache
        self.suite, self.arch = suite, arch
        self._chosen = settings.debian_mirrors.get(suite) or settings.debian_mirror
        mirror = key_of(redact(self._chosen or ""))[:8]
        self._root = cache.root / "debian" / f"{suite}-{arch}-{mirror}"

    def lists_key(self) -> str | None:
        """Name the saved package lists, without fetching any. It changes when they do."""
        path = self._root / "Release"
        return _key_of_file(path, path.stat().st_mtime) if path.exists() else None

    @property
    def mirror(self) -> str:
        """The suite's mirror, or Debian's archive once the suite has moved there."""
        archive = self._archive if (self._root / "archived").exists() else None
        return archive or self._chosen or default_mirror()

    @property
    def _archive(self) -> str | None:
        if self._settings.debian_archive or self._chosen:
            return self._settings.debian_archive
        # Debian's own service keeps its archive under a sibling name.
        usual = default_mirror()
        return usual.replace("://deb.", "://archive.") if "://deb." in usual else None

    def _follow_to_archive(self) -> bool:
        """Switch to the archive if the whole suite has moved there. Returns whether it has."""
        archive = self._archive
        if archive is None or archive == self.mirror:
            return False
        with contextlib.suppress(UpstreamError):  # an outage is no move
            if not self._is_on(self.mirror) and self._is_on(archive):
                files.write(self._root / "archived", "")
                return True
        return False

    def _is_on(self, mirror: str) -> bool:
        try:
            self._http.get(f"{mirror}dists/{self.suite}/Release", MAX_RELEASE)
        except NotFound:
            return False
        return True

    @property
    def release(self) -> str:
        """The signed Release file as last fetched. Locks change only when this does."""
        if not (self._root / "Release").exists():
            self.update(only_if_missing=True)
        return (self._root / "Release").read_text()

    def update(self, *, only_if_missing: bool = False) -> bool:
        """Fetch the package lists. Returns whether they changed."""
        stamp = self._root / "Release"
        with self._cache.lock(self._root.name):
            before = stamp.read_text() if stamp.exists() else None
            if before and only_if_missing:
                return False
            result = self._apt(*_UPDATE)
            if result.returncode and self._follow_to_archive():
                result = self._apt(*_UPDATE)
            fetched = sorted((self._root / "lists").glob("*Release"), key=os.path.getmtime)
            if result.returncode or not fetched:
                raise UpstreamError(
                    f"Cannot read Debian {self.suite} from {redact(self.mirror)}: "
                    + one_line(redact(result.stderr)),
                    _NO_KEY if _lacks_key(result.stderr) else _NO_SUITE,
                )
            files.write(stamp, fetched[-1].read_bytes())
            return stamp.read_text() != before

    def resolve(self, packages: Iterable[str], installed: str = "") -> tuple[Deb, ...]:
        """List all that `packages` need, in apt's order, on top of a dpkg status file."""
        wanted = sorted(set(packages))
        saved = self._root / "sets" / key_of(self.release, wanted, installed)
        if not saved.exists():
            with self._cache.lock(self._root.name):
                files.write(self._root / "status", installed)
                options = ("-q", "--yes", "--print-uris", "--allow-downgrades", "--no-remove")
                result = self._apt("install", *options, "--", *wanted)
            if result.returncode:
                raise Refusal(
                    Cause.MISSING_SYSTEM_PACKAGE,
                    f"Debian {self.suite} cannot install the packages asked for: "
                    + one_line(redact(_reasons(result)), 900),
                    "Check the `apt` list of the recipe.",
                )
            rows = [self._row(line) for line in result.stdout.splitlines() if line[:1] == "'"]
            files.write(saved, json.dumps(rows))
        return tuple(Deb.model_validate(row) for row in json.loads(saved.read_text()))

    def layers(
        self, sets: Sequence[Iterable[str]], installed: str = ""
    ) -> tuple[tuple[Deb, ...], ...]:
        """Resolve each set to the .debs that it adds to those before it."""
        result: list[tuple[Deb, ...]] = []
        have: set[str] = set()
        for packages in sets:
            debs = self.resolve({*have, *packages}, installed) if packages else ()
            result.append(tuple(deb for deb in debs if deb.name not in have))
            have.update(deb.name for deb in debs)
        return tuple(result)

    def dependants(self, package: str) -> int:
        """Count the packages that mention this one; the usual choice among rivals has the most."""
        with self._cache.lock(self._root.name):
            return len(self._apt("rdepends", "--", package, tool="apt-cache").stdout.splitlines())

    def download(self, deb: Deb) -> Path:
        try:
            return self._http.download(self.mirror + deb.path, {"sha256": deb.sha256})
        except NotFound as error:
            if self._follow_to_archive():
                return self.download(deb)
            raise DebGone(error.message, "Run `builder images update`.") from None

    def contents_file(self, arch: str) -> Path | None:
        """Fetch a Contents index, if the release has one.

        After a point release, or through a caching mirror, the one that our lists name may be
        gone. Any other will do: it only suggests packages, and each .deb is checked anyway.
        """
        name, folder = f"main/Contents-{arch}.gz", f"{self.mirror}dists/{self.suite}"
        match = re.search(rf"^ ([0-9a-f]{{64}}) +\d+ {re.escape(name)}$", self.release, re.M)
        if not match:
            return None
        listed = match[1]
        with contextlib.suppress(UpstreamError):
            by_hash = f"{folder}/main/by-hash/SHA256/{listed}"
            return self._http.download(by_hash, {"sha256": listed})
        current = self._http.download(f"{folder}/{name}", {})
        if files.sha256(current) != listed:
            with contextlib.suppress(UpstreamError):
                self.update()  # so that apt knows the packages that it suggests
        return current

    def _row(self, line: str) -> dict[str, str]:
        url, filename, _, digest = line.split()
        name, version, _ = unquote(filename).split("_")
        path = url.strip("'")
        return {
            "name": name,
            "version": version,
            "path": unquote(path[path.rindex("/pool/") + 1 :]),
            "sha256": digest.removeprefix("SHA256:"),
        }

    def _apt(self, *arguments: str, tool: str = "apt-get") -> subprocess.CompletedProcess[str]:
        keyring = self._settings.debian_keyring
        if not (shutil.which("apt-get") and keyring.exists()):
            raise MachineError(
                f"apt-get or Debian's keyring ({keyring}) is missing.",
                "Run `apt-get install debian-archive-keyring`.",
            )
        root = self._root
        for directory in ("lists/partial", "archives/partial", "none"):
            files.make_dirs(root / directory)
        (root / "status").touch()
        # This lets apt step an image's security update back to match a -dev package. It must
        # name the suite, since `release *` would match the installed version too.
        pin = f"Package: *\nPin: release n={self.suite}\nPin-Priority: 1001\n"
        files.write(root / "preferences", pin)
        options: dict[str, object] = {
            "Dir::Etc": root,
            "Dir::Etc::parts": root / "none",
            "Dir::Etc::main": root / "none/apt.conf",
            "Dir::Etc::sourceparts": root / "none",
            "Dir::Etc::preferencesparts": root / "none",
            "Dir::State": root,
            "Dir::State::status": root / "status",
            "Dir::Cache": root,
            "Dir::Cache::pkgcache": "",
            "APT::Architecture": self.arch,
            "APT::Architectures": self.arch,
            "APT::Install-Recommends": "false",
            "APT::Sandbox::User": "root" if os.getuid() == 0 else getpass.getuser(),
            "Acquire::Languages": "none",
            "Acquire::ForceHash": "SHA256",
            "Acquire::Retries": 3,
            # An old release's list expires once Debian stops signing it anew.
            "Acquire::Check-Valid-Until": "false",
        }
        if self._settings.ca_bundle:
            options["Acquire::https::CAInfo"] = self._settings.ca_bundle
        environment = os.environ | {"APT_CONFIG": str(root / "apt.conf"), "LC_ALL": "C"}
        if proxy := self._settings.proxy:
            environment |= {"http_proxy": proxy, "https_proxy": proxy}
        files.write(root / "apt.conf", "".join(f'{k} "{v}";\n' for k, v in options.items()))
        sources = root / "sources.list"
        # apt names its lists after the address, so that changes only with them.
        if arguments[0] == "update" or not sources.exists():
            sources.touch(0o600)  # the address may hold a login
            sources.write_text(f"deb [signed-by={keyring}] {self.mirror} {self.suite} main\n")
        return subprocess.run(
            [tool, *arguments], env=environment, capture_output=True, text=True, check=False
        )
