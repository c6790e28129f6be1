"""Brings a wheelhouse's folder up to date, and touches no file that builder did not write."""

import contextlib
import fcntl
import hashlib
import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from builder import files
from builder.errors import DamagedData, UsageError
from builder.model.record import RECORD_SUFFIX
from builder.wheelhouse.contents import APT_LIST, DEBS, HEADER, INSTALLER, PINS, SBOM, TOOLS

FORMAT = 1
MANIFEST = ".builder-wheelhouse.json"
_PLACE = re.compile(rf"(({DEBS}|{TOOLS})/)?[^/.][^/]*")


class Wheelhouse:
    def __init__(self, path: Path) -> None:
        """Raises UsageError at once if a file of the user's is in the way."""
        self.path = path.absolute()
        if self.path.exists() and not self.path.is_dir():
            raise UsageError(f"{path} is not a folder.", "Give --wheelhouse a folder.")
        with self._only_user() if self.path.exists() else contextlib.nullcontext():
            self._read()

    def _read(self) -> None:
        self._ours: dict[str, str] = {}  # each place, to the hash of what we wrote there
        self._replaced: dict[str, str] = {}  # the hashes from before a write that was cut short
        self.tested: str | None = None
        with contextlib.suppress(
            FileNotFoundError, ValueError, KeyError, TypeError, AttributeError
        ):
            manifest = json.loads((self.path / MANIFEST).read_bytes())
            if manifest["format"] > FORMAT:
                raise UsageError(f"{self.path} was written by a newer builder.", "Upgrade builder.")
            self._ours = {k: v for k, v in manifest["files"].items() if _PLACE.fullmatch(k)}
            self._replaced = dict(manifest.get("replaced", {}))
            self.tested = manifest["tested"]
        self._refuse_foreign([PINS, APT_LIST, INSTALLER, SBOM])

    @contextlib.contextmanager
    def _only_user(self) -> Iterator[None]:
        """Lock the folder itself, since another fill may have another data directory."""
        descriptor = os.open(files.make_dirs(self.path), os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            yield
        finally:
            os.close(descriptor)

    def installs(self) -> dict[str, tuple[str, str]]:
        """Map each project and Debian package that the folder installs to its version and hash."""
        text = files.read_text(self.path / PINS) if (self.path / PINS).is_file() else ""
        pins = re.findall(r"^([a-z0-9-]+)==(\S+)\s+\\\s+--hash=sha256:(\w+)", text, re.M)
        found = {name: (version, digest) for name, version, digest in pins}
        for place, digest in self._ours.items():
            if match := re.fullmatch(rf"({DEBS}/[^_]+)_([^_]+)_\w+\.deb", place):
                found[match[1]] = match[2], digest
        return found

    @property
    def has_wheels(self) -> bool:
        return any(self.path.glob("*.whl"))

    @property
    def has_installer(self) -> bool:
        return (self.path / INSTALLER).exists()

    def write(
        self,
        copies: Mapping[str, tuple[Path, str]],
        texts: Mapping[str, str],
        *,
        keep_old: bool = False,
        tested: str | None = None,
    ) -> list[str]:
        """Write these files, and say what has changed. `tested` names them, if they have passed."""
        with self._only_user():
            self._read()  # another fill may have come between
            self._ours = self._ours or self._recognised()
            for inner in ("", DEBS, TOOLS):
                for leftover in (self.path / inner).glob(files.PARTIAL):  # of one that was killed
                    leftover.unlink()
            self.tested, before = tested or self.tested, self.installs()
            self._write(copies, texts)
            if not keep_old:
                self._remove_obsolete({*copies, *texts})
            self._save()
            return list(_changes(before, self.installs())) if before else []

    def _recognised(self) -> dict[str, str]:
        """Know our files again by the hashes in our lists, if the manifest was lost in a copy."""
        lists = (self.path / name for name in (PINS, SBOM))
        listed = "".join(files.read_text(path) for path in lists if path.is_file())
        copies = (*self.path.glob("*.whl"), *self.path.glob(f"{DEBS}/*.deb"))
        ours = [path for path in copies if listed and files.sha256(path) in listed]
        ours += [one for path in ours if (one := Path(f"{path}{RECORD_SUFFIX}")).is_file()]
        ours += self.path.glob(f"{TOOLS}/pip-*.whl") if self.has_installer else ()
        return {str(path.relative_to(self.path)): files.sha256(path) for path in ours}

    def _write(self, copies: Mapping[str, tuple[Path, str]], texts: Mapping[str, str]) -> None:
        absent = {
            place: digest
            for place, (_, digest) in copies.items()
            if not files.is_intact(self.path / place, digest)
        }
        self._refuse_foreign([*texts, *absent])
        # Claimed before they are written, so that an interrupted run still knows its own files.
        hashes = {name: _text_hash(text) for name, text in texts.items()}
        before = {name: self._current_hash(name) for name in texts if (self.path / name).is_file()}
        self._replaced = {name: old for name, old in before.items() if old != hashes[name]}
        self._ours |= absent | hashes
        self._save()
        for place in absent:
            self._copy(place, *copies[place])
        for name, text in texts.items():
            self._write_if_changed(name, text)
        self._replaced = {}

    def _refuse_foreign(self, names: Iterable[str]) -> None:
        for name in names:
            if (self.path / name).exists() and not self._is_ours(name):
                raise UsageError(
                    f"{self.path / name} is not as builder wrote it, and would be overwritten.",
                    "Move it, or choose another folder for --wheelhouse.",
                )

    def _is_ours(self, name: str) -> bool:
        if name.endswith((".whl", ".deb")):
            return name in self._ours
        if name.endswith(RECORD_SUFFIX):
            return True
        if self._ours.get(name):
            return self._current_hash(name) in (self._ours[name], self._replaced.get(name))
        # The manifest may not survive a copy or a CI artifact; our header does.
        marked = self.path / (PINS if name == APT_LIST else name)
        return marked.is_file() and HEADER in files.read_text(marked)

    def _current_hash(self, name: str) -> str:
        return _text_hash(files.read_text(self.path / name))  # whatever git did to its line ends

    def _copy(self, place: str, source: Path, sha256: str) -> None:
        digest = hashlib.sha256()
        with files.replacing(self.path / place) as copy:
            for chunk in files.chunks(source):
                copy.write(chunk)
                digest.update(chunk)
            if digest.hexdigest() != sha256:
                raise DamagedData(source, "has the wrong hash")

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


def _changes(
    old: Mapping[str, tuple[str, str]], new: Mapping[str, tuple[str, str]]
) -> Iterator[str]:
    for name in sorted({*old, *new}):
        if name not in old:
            yield f"added {name} {new[name][0]}"
        elif name not in new:
            yield f"removed {name} {old[name][0]}"
        elif old[name][0] != new[name][0]:
            yield f"changed {name} {old[name][0]} to {new[name][0]}"
        elif old[name] != new[name]:
            yield f"changed {name} {old[name][0]} to another build of it"


def _text_hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
