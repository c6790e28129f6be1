"""A folder that installs offline: wheels, their pins and hashes, and the apt list."""

import contextlib
import fcntl
import hashlib
import json
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from packaging.utils import canonicalize_name

from builder import files
from builder.errors import DamagedData, UsageError
from builder.model import Target
from builder.resolve import metadata

FORMAT = 1
MANIFEST = ".builder-wheelhouse.json"
HEADER = "# Written by builder."
PINS, APT_LIST = "requirements.txt", "apt-packages.txt"


@dataclass(frozen=True)
class HouseWheel:
    """A wheel for a wheelhouse, ours or upstream's, at `path` in the store or the cache."""

    name: str
    version: str
    filename: str
    sha256: str
    path: Path
    apt: Sequence[str]


def apt_packages(wheels: Iterable[HouseWheel]) -> list[str]:
    return sorted({name for wheel in wheels for name in wheel.apt})


def meets_requirements(wheels: Sequence[HouseWheel], systems: Sequence[Target]) -> bool:
    """Whether pip would find all that the wheels require among them, on each of these systems.

    A lock can exclude or override a requirement. One by address pip would follow even offline.
    """
    versions = {wheel.name: wheel.version for wheel in wheels}
    stated = {w.name: metadata.parse(metadata.wheel_metadata(w.path)).requires for w in wheels}
    pending = [(name, "") for name in stated]
    for name, extra in pending:  # which grows by the extras that the wheels ask of each other
        for one in stated[name]:
            if any(system.applies(one.marker, extra) for system in systems):
                version = versions.get(needed := canonicalize_name(one.name))
                if one.url or not (version and one.specifier.contains(version, prereleases=True)):
                    return False
                pending += [(needed, more) for more in one.extras if (needed, more) not in pending]
    return True


def install_command(*, no_deps: bool) -> str:
    options = "--no-deps --require-hashes" if no_deps else "--require-hashes"
    return f"pip install --no-index --find-links . {options} -r {PINS}"


def pins_text(
    wheels: Iterable[HouseWheel], missing: Sequence[str] = (), *, no_deps: bool = False
) -> str:
    lines = [HEADER, f"# {install_command(no_deps=no_deps)}"]
    lines += [f"# Incomplete: {name} could not be had." for name in missing]
    for wheel in sorted(wheels, key=lambda wheel: wheel.name):
        lines.append(f"{wheel.name}=={wheel.version} \\\n    --hash=sha256:{wheel.sha256}")
    return "\n".join(lines) + "\n"


class Wheelhouse:
    def __init__(self, path: Path) -> None:
        """Raises UsageError at once if a file of the user's is in the way."""
        self.path = path.absolute()
        if self.path.exists() and not self.path.is_dir():
            raise UsageError(f"{path} is not a folder.", "Give --wheelhouse a folder.")
        with self._only_user() if self.path.exists() else contextlib.nullcontext():
            self._read()

    def _read(self) -> None:
        self._ours: dict[str, str] = {}  # file name to the hash that we wrote
        self._replaced: dict[str, str] = {}  # the hashes from before a write that was cut short
        self.tested: str | None = None
        with contextlib.suppress(
            FileNotFoundError, ValueError, KeyError, TypeError, AttributeError
        ):
            manifest = json.loads((self.path / MANIFEST).read_bytes())
            if manifest["format"] > FORMAT:
                raise UsageError(f"{self.path} was written by a newer builder.", "Upgrade builder.")
            self._ours = {k: v for k, v in manifest["files"].items() if Path(k).name == k}
            self._replaced = dict(manifest.get("replaced", {}))
            self.tested = manifest["tested"]
        self._refuse_foreign([PINS, APT_LIST])

    @contextlib.contextmanager
    def _only_user(self) -> Iterator[None]:
        """Lock the folder itself, since another fill may have another data directory."""
        descriptor = os.open(files.make_dirs(self.path), os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            yield
        finally:
            os.close(descriptor)

    @property
    def pinned(self) -> set[str]:
        """Name the projects that the folder installs now."""
        text = files.read_text(self.path / PINS) if (self.path / PINS).is_file() else ""
        return set(re.findall(r"^([a-z0-9-]+)==", text, re.M))

    @property
    def has_wheels(self) -> bool:
        return any(self.path.glob("*.whl"))

    def write(
        self,
        wheels: Sequence[HouseWheel],
        missing: Sequence[str],
        *,
        no_deps: bool = False,
        tested: str | None = None,
    ) -> None:
        """Bring the folder up to date. `tested` names the set of wheels, if that has passed."""
        with self._only_user():
            self._read()  # another fill may have come between
            for leftover in self.path.glob(files.PARTIAL):  # of one that was killed
                leftover.unlink()
            self.tested = tested or self.tested
            self._write(wheels, missing, no_deps)

    def _write(self, wheels: Sequence[HouseWheel], missing: Sequence[str], no_deps: bool) -> None:
        """If any project is `missing`, no old wheel is removed."""
        texts = {
            PINS: pins_text(wheels, missing, no_deps=no_deps),
            APT_LIST: "".join(f"{name}\n" for name in apt_packages(wheels)),
        }
        absent = [w for w in wheels if not files.is_intact(self.path / w.filename, w.sha256)]
        self._refuse_foreign([*texts, *(wheel.filename for wheel in absent)])
        # Claimed before they are written, so that an interrupted run still knows its own files.
        hashes = {name: _text_hash(text) for name, text in texts.items()}
        before = {name: self._current_hash(name) for name in texts if (self.path / name).is_file()}
        self._replaced = {name: old for name, old in before.items() if old != hashes[name]}
        self._ours |= {wheel.filename: wheel.sha256 for wheel in absent} | hashes
        self._save()
        for wheel in absent:
            self._copy(wheel)
        for name, text in texts.items():
            self._write_if_changed(name, text)
        self._replaced = {}
        if not missing:
            self._remove_obsolete({*texts, *(wheel.filename for wheel in wheels)})
        self._save()

    def _refuse_foreign(self, names: Iterable[str]) -> None:
        for name in names:
            if (self.path / name).exists() and not self._is_ours(name):
                raise UsageError(
                    f"{self.path / name} is not as builder wrote it, and would be overwritten.",
                    "Move it, or choose another folder for --wheelhouse.",
                )

    def _is_ours(self, name: str) -> bool:
        if name.endswith(".whl"):
            return name in self._ours
        if self._ours.get(name):
            return self._current_hash(name) in (self._ours[name], self._replaced.get(name))
        # The manifest may not survive a copy or a CI artifact; our header does.
        pins = self.path / PINS
        return pins.is_file() and files.read_text(pins).startswith(HEADER)

    def _current_hash(self, name: str) -> str:
        return _text_hash(files.read_text(self.path / name))  # whatever git did to its line ends

    def _copy(self, wheel: HouseWheel) -> None:
        digest = hashlib.sha256()
        with files.replacing(self.path / wheel.filename) as copy:
            for chunk in files.chunks(wheel.path):
                copy.write(chunk)
                digest.update(chunk)
            if digest.hexdigest() != wheel.sha256:
                raise DamagedData(wheel.path, "has the wrong hash")

    def _remove_obsolete(self, wanted: set[str]) -> None:
        for name in sorted(self._ours.keys() - wanted):
            if files.is_intact(self.path / name, self._ours.pop(name)):  # else no longer ours
                (self.path / name).unlink()

    def _write_if_changed(self, name: str, text: str) -> None:
        path = self.path / name
        if not (path.is_file() and path.read_bytes() == text.encode()):
            files.write(path, text)

    def _save(self) -> None:
        manifest = {"format": FORMAT, "files": self._ours, "tested": self.tested}
        if self._replaced:
            manifest["replaced"] = self._replaced
        self._write_if_changed(MANIFEST, json.dumps(manifest, indent=1, sort_keys=True))


def _text_hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
