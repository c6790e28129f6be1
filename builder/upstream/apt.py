"""A Debian release: apt, with a state directory of our own, says which .debs a set needs."""

import contextlib
import functools
import getpass
import json
import os
import re
import shutil
import subprocess
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from urllib.parse import unquote, urlsplit

from builder import files
from builder.config import Settings
from builder.errors import MachineError, NotFound, Refusal, UpstreamError
from builder.keys import key_of
from builder.model import Cause, Deb, Target
from builder.text import one_line, redact
from builder.upstream import mirrors
from builder.upstream.apt_repositories import Repository, repositories_of
from builder.upstream.cache import Cache
from builder.upstream.http import Http

ESSENTIAL = "?essential"
MAX_RELEASE = 8 << 20
_UPDATE = ("update", "-o", "APT::Update::Error-Mode=any")
_NO_KEY = (
    "This machine's debian-archive-keyring is older than that release. Download the package from "
    "Debian, unpack it with `dpkg -x`, and set debian_keyring to its debian-archive-keyring.gpg."
)
_SECURITY_POOL = "pool/updates/"
_NO_REPOSITORY = "Check its `url`, `keyring` and `suite` under [[apt_repositories]]."
_NO_SECURITY = "Check the network, or set debian_security_mirror."
_NO_SUITE = "Check debian_mirror. For a release that Debian has archived, set debian_archive."


class DebGone(NotFound):
    """The mirror has dropped a package that the saved lists name."""


def _lacks_key(said: str) -> bool:
    return "NO_PUBKEY" in said or "Missing key" in said  # gpgv's words, and Sequoia's


def _reasons(result: subprocess.CompletedProcess[str]) -> str:
    """Say why apt refused. It lists the unmet dependencies on stdout."""
    return f"{result.stdout.partition('unmet dependencies:')[2]} {result.stderr}"


@functools.lru_cache(16)
def _key_of_file(path: Path, modified: float) -> str:
    return key_of(path.read_text())


class Archive:
    """One release for one architecture: its main and security suites, and added repositories."""

    def __init__(
        self, settings: Settings, http: Http, cache: Cache, target: Target, arch: str
    ) -> None:
        """`arch` is the target's own, or that of native tools for it."""
        self._settings, self._http, self._cache = settings, http, cache
        self.suite, self.arch, self._target_arch = target.suite, arch, target.architecture.debian
        self._chosen = settings.debian_mirrors.get(self.suite) or settings.debian_mirror
        places = (self._chosen, settings.debian_security_mirror)
        self.added = repositories_of(target, settings) if arch == self._target_arch else []
        mirror = key_of([redact(place or "") for place in places] + [a.key for a in self.added])
        self.name = f"{self.suite}-{arch}-{mirror[:8]}"
        self._root = cache.root / "debian" / self.name

    def lists_key(self) -> str | None:
        """Name the main suite's saved lists, without fetching any. It changes when they do."""
        path = self._root / "Release"
        return _key_of_file(path, path.stat().st_mtime) if path.exists() else None

    @property
    def mirror(self) -> str:
        """The suite's mirror, or Debian's archive once the suite has moved there."""
        archive = self._archive if (self._root / "archived").exists() else None
        return archive or self._chosen or mirrors.default_mirror()

    @property
    def _archive(self) -> str | None:
        if self._settings.debian_archive or self._chosen:
            return self._settings.debian_archive
        return mirrors.default_archive()

    @property
    def security_mirror(self) -> str | None:
        """The mirror that the security suite's lists came from. None if there are no such lists."""
        path = self._root / "security-mirror"
        saved = path.read_text() if path.exists() else None
        places = mirrors.security_mirrors(self._settings, self.mirror) if saved else ()
        return next((place for place in places if redact(place) == saved), None)

    def _find_security_mirror(self) -> str | None:
        """Find a mirror with security updates for the target. Raises UpstreamError if unsure.

        The native tools go by the target's architecture too, since they must keep step with it.
        """
        outage = None
        for place in mirrors.security_mirrors(self._settings, self.mirror):
            lists = f"{place}dists/{self.suite}-security/main/binary-{self._target_arch}/Packages"
            try:
                if self._http.exists(f"{lists}.xz") or self._http.exists(f"{lists}.gz"):
                    return place
            except UpstreamError as error:
                outage = error
        if outage:
            detail = f"Cannot read the security updates of Debian {self.suite}: {outage.message}"
            raise UpstreamError(detail, _NO_SECURITY)
        return None

    def _follow_to_archive(self) -> bool:
        """Switch to the archive if the whole suite has moved there. Returns whether it has."""
        archive = self._archive
        if archive is None or archive == self.mirror:
            return False
        with contextlib.suppress(UpstreamError):  # an outage is no move
            release = f"dists/{self.suite}/Release"
            exists = self._http.exists
            if not exists(self.mirror + release) and exists(archive + release):
                files.write(self._root / "archived", "")
                return True
        return False

    @property
    def release(self) -> str:
        """The main suite's signed Release file, as last fetched."""
        if not (self._root / "Release").exists():
            self.update(only_if_missing=True)
        return (self._root / "Release").read_text()

    @property
    def state(self) -> str:
        """Name the lists of every suite. Locks change only when this does."""
        return key_of(self.release, [path.read_text() for path in self._signed_lists().values()])

    def _signed_lists(self) -> dict[str, Path]:
        """Map the address of each suite's signed Release file to apt's copy of it."""
        suites = {self.suite: self.mirror, f"{self.suite}-security": self.security_mirror}
        added = {one.suite_url: one.signed_list(self._root / "lists") for one in self.added}
        debians = [
            (f"{mirror}dists/{suite}/", path)
            for suite, mirror in suites.items()
            for path in (self._root / "lists").glob(f"*_dists_{suite}_*Release")
            if mirror and path not in added.values()
        ]
        found = [*debians, *added.items()]
        return {url + path.name.rpartition("_")[2]: path for url, path in found if path}

    def is_current(self) -> bool:
        """Ask the mirrors, briefly, whether the saved lists are theirs. Raises UpstreamError."""
        signed = self._signed_lists()
        try:
            return bool(signed) and all(
                self._http.get(url, MAX_RELEASE, optional=True) == path.read_bytes()
                for url, path in signed.items()
            )
        except NotFound:
            return False

    def update(self, *, only_if_missing: bool = False) -> bool:
        """Fetch the package lists. Returns whether they changed."""
        stamp = self._root / "Release"
        with self._cache.lock(self.name):
            before = self.state if stamp.exists() else None
            if before and only_if_missing:
                return False
            result = self._fetch_lists()
            if result.returncode and self._follow_to_archive():
                result = self._fetch_lists()
            fetched = list(self._signed_lists().values())
            for one in self.added:
                self._check_added(one, redact(result.stderr) if result.returncode else None)
            if result.returncode or not fetched:
                raise UpstreamError(
                    f"Cannot read Debian {self.suite} from {redact(self.mirror)}: "
                    + one_line(redact(result.stderr)),
                    _NO_KEY if _lacks_key(result.stderr) else _NO_SUITE,
                )
            files.write(stamp, fetched[0].read_bytes())
            return self.state != before

    def _check_added(self, repository: Repository, failure: str | None) -> None:
        """Raise UpstreamError if apt's `failure` is this repository's, or it offers nothing."""
        address, listed = repository.address, repository.indexes(self._root / "lists")
        if failure and address.rstrip("/") in failure:
            raise UpstreamError(f"Cannot read {address}: {one_line(failure)}", _NO_REPOSITORY)
        for component in repository.entry.components if failure is None else ():
            if not any(name.startswith(f"{component}/binary-{self.arch}/") for name in listed):
                raise UpstreamError(
                    f"{address} has no component {component} for {self.arch}.",
                    "Correct its `components` or `targets` under [[apt_repositories]].",
                )

    def _fetch_lists(self) -> subprocess.CompletedProcess[str]:
        security = self._find_security_mirror()
        files.write(self._root / "security-mirror", redact(security or ""))
        suites = {self.suite: self.mirror, f"{self.suite}-security": security}
        keyring, sources = self._settings.debian_keyring, self._root / "sources.list"
        sources.touch(0o600)  # an address may hold a login
        sources.write_text(
            "".join(
                f"deb [signed-by={keyring}] {mirror} {suite} main\n"
                for suite, mirror in suites.items()
                if mirror
            )
            + "".join(one.source_line(self._root) for one in self.added)
        )
        return self._apt(*_UPDATE)

    def resolve(self, packages: Iterable[str], installed: str = "") -> tuple[Deb, ...]:
        """List all that `packages` need, in apt's order, on top of a dpkg status file."""
        wanted = sorted(set(packages))
        key = key_of(self.arch, self.state, wanted, installed)
        saved = self._cache.recall(key)
        if saved is None:
            with self._cache.lock(self.name):
                files.write(self._root / "status", installed)
                options = ("-q", "--yes", "--print-uris", "--allow-downgrades", "--no-remove")
                result = self._apt("install", *options, "--", *wanted)
            if result.returncode:
                raise Refusal(
                    Cause.MISSING_SYSTEM_PACKAGE,
                    f"Debian {self.suite} cannot install the packages asked for: "
                    + f"{one_line(redact(_reasons(result)), 900).rstrip('.')}.",
                    "Check the names, in a recipe's `apt` or after --apt.",
                )
            rows = [self._row(line) for line in result.stdout.splitlines() if line[:1] == "'"]
            saved = json.dumps(rows).encode()
            self._cache.remember(key, saved)
        return tuple(Deb.model_validate(row) for row in json.loads(saved))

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

    def versions(self, packages: Iterable[str]) -> dict[str, str]:
        """Map each of these packages that the release has to its latest version."""
        wanted = sorted(set(packages))
        key = key_of("versions", self.arch, self.state, wanted)
        shown = self._cache.recall(key) if wanted else b""
        if shown is None:
            with self._cache.lock(self.name):
                files.write(self._root / "status", "")
                result = self._apt("show", "--no-all-versions", "--", *wanted, tool="apt-cache")
            shown = result.stdout.encode()
            self._cache.remember(key, shown)
        found = re.findall(r"^Package: (\S+)\n(?:.+\n)*?Version: (\S+)", shown.decode(), re.M)
        return {name: version for name, version in found if name in wanted}

    def dependants(self, package: str) -> int:
        """Count the packages that mention this one; the usual choice among rivals has the most."""
        with self._cache.lock(self.name):
            return len(self._apt("rdepends", "--", package, tool="apt-cache").stdout.splitlines())

    def is_private(self, deb: Deb) -> bool:
        """Whether a package is from an added repository that is not said to be public."""
        return any(one.address == deb.repository and not one.entry.public for one in self.added)

    def download(self, deb: Deb) -> Path:
        mirror = self.mirror
        if deb.repository:  # a stranger's record must not choose where we connect
            known = {one.address: one.entry.url for one in self.added}
            if deb.repository not in known:
                raise DebGone(f"{one_line(deb.repository)} is not among the apt_repositories.")
            mirror = known[deb.repository]
        elif deb.path.startswith(_SECURITY_POOL):
            mirror = self.security_mirror or self._find_security_mirror() or mirror
        try:
            return self._http.download(mirror + deb.path, {"sha256": deb.sha256})
        except NotFound as error:
            if self._follow_to_archive():
                return self.download(deb)
            raise DebGone(error.message, "Run `builder images update`.") from None

    def contents_files(self) -> Iterator[Path]:
        """Fetch the indexes that say which package has each file, as far as there are any."""
        for arch in (self.arch, "all"):
            if path := self._debians_contents(arch):
                yield path
            for one in self.added:
                folders = ("", *(f"{name}/" for name in one.entry.components))
                listed = one.indexes(self._root / "lists")
                for name in listed.keys() & {f"{folder}Contents-{arch}.gz" for folder in folders}:
                    yield self._http.download(one.suite_url + name, {"sha256": listed[name]})

    @property
    def contents_key(self) -> str:
        """Name what `contents_files` gives. Security updates add no files that matter."""
        return self.state if self.added else self.release

    def _debians_contents(self, arch: str) -> Path | None:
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
        url, row = url.strip("'"), {"name": name, "version": version}
        row["sha256"] = digest.removeprefix("SHA256:")
        for one in self.added:
            if (path := one.path_of(url)) and not url.startswith(f"{self.mirror}pool/"):
                return row | {"path": path, "repository": one.address}
        return row | {"path": unquote(url[url.rindex("/pool/") + 1 :])}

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
        # This lets apt step a package of an image back, where no suite has the -dev package of its
        # version. It must name the suites, since `release *` would match the installed version too.
        # An added repository ranks the same, so the highest version wins, as it does on a board.
        origins = (f'origin "{urlsplit(one.address).hostname}"' for one in self.added)
        pins = (f"release n={self.suite}*", *origins)
        text = "\n".join(f"Package: *\nPin: {pin}\nPin-Priority: 1001\n" for pin in pins)
        files.write(root / "preferences", text)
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
        return subprocess.run(
            [tool, *arguments], env=environment, capture_output=True, text=True, check=False
        )
