"""A folder that installs offline: wheels, their pins and hashes, and the apt list."""

import contextlib
import json
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from builder import files
from builder.errors import UsageError
from builder.text import decode

FORMAT = 1
MANIFEST = ".builder-wheelhouse.json"
HEADER = "# Written by builder."


@dataclass(frozen=True)
class HouseWheel:
    """A wheel for a wheelhouse, ours or upstream's, at `path` in the store or the cache."""

    name: str
    version: str
    filename: str
    sha256: str
    path: Path
    apt: Sequence[str]


class Wheelhouse:
    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        self._ours: dict[str, str] = {}  # file name to the hash that we wrote
        self.tested: str | None = None
        if self.path.exists() and not self.path.is_dir():
            raise UsageError(f"{path} is not a folder.", "Give --wheelhouse a folder.")
        with contextlib.suppress(
            FileNotFoundError, ValueError, KeyError, TypeError, AttributeError
        ):
            manifest = json.loads(decode((self.path / MANIFEST).read_bytes()))
            if manifest["format"] > FORMAT:
                raise UsageError(f"{path} was written by a newer builder.", "Upgrade builder.")
            self._ours = {k: v for k, v in manifest["files"].items() if Path(k).name == k}
            self.tested = manifest["tested"]
        for name in ("requirements.txt", "apt-packages.txt"):
            self._refuse_foreign(name)

    def _refuse_foreign(self, name: str) -> None:
        path = self.path / name
        # The manifest may not survive a copy or a CI artifact; our header does.
        pins = self.path / "requirements.txt"
        signed = (
            name.endswith(".txt") and pins.is_file() and files.read_text(pins).startswith(HEADER)
        )
        if path.exists() and name not in self._ours and not signed:
            raise UsageError(
                f"{path} is not builder's, and would be overwritten.",
                "Move it, or choose another folder for --wheelhouse.",
            )

    def write(self, wheels: Sequence[HouseWheel], missing: Sequence[str]) -> None:
        """Bring the folder up to date. If any project is `missing`, no old wheel is removed."""
        wheels = sorted(wheels, key=lambda wheel: wheel.name)
        pins = [f"{w.name}=={w.version} \\\n    --hash=sha256:{w.sha256}\n" for w in wheels]
        lacks = [f"# Incomplete: {name} could not be had.\n" for name in missing]
        usage = "# pip install --no-index --find-links . --require-hashes -r requirements.txt\n"
        texts = {
            "requirements.txt": "".join([HEADER, "\n", usage, *lacks, *pins]),
            "apt-packages.txt": "".join(f"{name}\n" for name in apt_packages(wheels)),
        }
        absent = [wheel for wheel in wheels if self._hash(wheel.filename) != wheel.sha256]
        for wheel in absent:
            self._refuse_foreign(wheel.filename)
        # Claimed before they are written, so that an interrupted run still knows its own files.
        self._ours |= {wheel.filename: wheel.sha256 for wheel in absent} | dict.fromkeys(texts, "")
        self._save()
        for wheel in absent:
            with (
                wheel.path.open("rb") as source,
                files.replacing(self.path / wheel.filename) as copy,
            ):
                shutil.copyfileobj(source, copy)
        for name, text in texts.items():
            self._write_if_changed(name, text)
        if not missing:
            self._remove_obsolete({*texts, *(wheel.filename for wheel in wheels)})
        self._save()

    def mark_tested(self, key: str) -> None:
        """Note in the manifest which set of wheels has passed the install test."""
        self.tested = key
        self._save()

    def _remove_obsolete(self, wanted: set[str]) -> None:
        for name in sorted(self._ours.keys() - wanted):
            if self._hash(name) == self._ours.pop(name):  # one that was changed is no longer ours
                (self.path / name).unlink()

    def _hash(self, name: str) -> str | None:
        path = self.path / name
        return files.sha256(path) if path.is_file() else None

    def _write_if_changed(self, name: str, text: str) -> None:
        path = self.path / name
        if not (path.is_file() and path.read_bytes() == text.encode()):
            files.write(path, text)

    def _save(self) -> None:
        manifest = {"format": FORMAT, "files": self._ours, "tested": self.tested}
        self._write_if_changed(MANIFEST, json.dumps(manifest, indent=1, sort_keys=True))


def apt_packages(wheels: Sequence[HouseWheel]) -> list[str]:
    return sorted({name for wheel in wheels for name in wheel.apt})
