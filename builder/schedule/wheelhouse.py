"""A folder that installs offline: wheels, their pins and hashes, and the apt list."""

import contextlib
import json
import shutil
import tempfile
import zipfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from builder import files
from builder.errors import Refusal, UsageError
from builder.model import Target
from builder.pipeline.inputs import Inputs
from builder.pipeline.workshop import Workshop
from builder.sandbox.environments import Environments
from builder.text import decode, one_line
from builder.wheels import elf

FORMAT = 1
MANIFEST = ".builder-wheelhouse.json"
HEADER = "# Written by builder."
# What manylinux lets a wheel take from the system, apart from glibc and libgcc.
_MANYLINUX = {
    "libGL.so.1": "libgl1",
    "libICE.so.6": "libice6",
    "libSM.so.6": "libsm6",
    "libX11.so.6": "libx11-6",
    "libXext.so.6": "libxext6",
    "libXrender.so.1": "libxrender1",
    "libatomic.so.1": "libatomic1",
    "libexpat.so.1": "libexpat1",
    "libglib-2.0.so.0": "libglib2.0-0",
    "libgobject-2.0.so.0": "libglib2.0-0",
    "libgthread-2.0.so.0": "libglib2.0-0",
    "libstdc++.so.6": "libstdc++6",
    "libz.so.1": "zlib1g",
}


@dataclass(frozen=True)
class Entry:
    name: str
    version: str
    filename: str
    sha256: str
    path: Path
    apt: Sequence[str]


def system_packages(wheel: Path) -> list[str]:
    """For one of upstream's wheels."""
    needed: set[str] = set()
    with contextlib.suppress(zipfile.BadZipFile), zipfile.ZipFile(wheel) as archive:
        for member in archive.infolist():
            if ".so" in member.filename and member.file_size < 1 << 30:
                with archive.open(member) as file, tempfile.TemporaryFile() as copy:
                    shutil.copyfileobj(file, copy)
                    needed.update(elf.read(copy, member.file_size).needed)
    return sorted({_MANYLINUX[name] for name in needed if name in _MANYLINUX})


class Wheelhouse:
    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        self.ours: dict[str, str] = {}  # file name to the hash that we wrote
        self.tested: str | None = None
        if self.path.exists() and not self.path.is_dir():
            raise UsageError(f"{path} is not a folder.", "Give --wheelhouse a folder.")
        with contextlib.suppress(
            FileNotFoundError, ValueError, KeyError, TypeError, AttributeError
        ):
            manifest = json.loads(decode((self.path / MANIFEST).read_bytes()))
            if manifest["format"] > FORMAT:
                raise UsageError(f"{path} was written by a newer builder.", "Upgrade builder.")
            self.ours = {k: v for k, v in manifest["files"].items() if Path(k).name == k}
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
        if path.exists() and name not in self.ours and not signed:
            raise UsageError(
                f"{path} is not builder's, and would be overwritten.",
                "Move it, or choose another folder for --wheelhouse.",
            )

    def write(self, entries: Sequence[Entry], missing: Sequence[str]) -> None:
        """`missing` names what could not be had; wheels from before then stay."""
        entries = sorted(entries, key=lambda entry: entry.name)
        pins = [f"{e.name}=={e.version} \\\n    --hash=sha256:{e.sha256}\n" for e in entries]
        lacks = [f"# Incomplete: {name} could not be had.\n" for name in missing]
        usage = "# pip install --no-index --find-links . --require-hashes -r requirements.txt\n"
        texts = {
            "requirements.txt": "".join([HEADER, "\n", usage, *lacks, *pins]),
            "apt-packages.txt": "".join(f"{name}\n" for name in _apt(entries)),
        }
        absent = [entry for entry in entries if self._hash(entry.filename) != entry.sha256]
        for entry in absent:
            self._refuse_foreign(entry.filename)
        # Claimed before they are written, so that an interrupted run still knows its own files.
        self.ours |= {entry.filename: entry.sha256 for entry in absent} | dict.fromkeys(texts, "")
        self._save()
        for entry in absent:
            with (
                entry.path.open("rb") as source,
                files.replacing(self.path / entry.filename) as copy,
            ):
                shutil.copyfileobj(source, copy)
        for name, text in texts.items():
            self._write_if_changed(name, text)
        wanted = {*texts, *(entry.filename for entry in entries)}
        for name in [] if missing else sorted(self.ours.keys() - wanted):
            if self._hash(name) == self.ours.pop(name):  # one that was changed is no longer ours
                (self.path / name).unlink()
        self._save()

    def test(
        self,
        workshop: Workshop,
        target: Target,
        entries: Sequence[Entry],
        progress: Callable[[str], None],
        *,
        whole: bool,
    ) -> None:
        """Install it offline in a clean container, unless this very set has passed before."""
        key = files.key_of(target.key, whole, _apt(entries), sorted(e.sha256 for e in entries))
        passed = workshop.cache.root / "pages" / f"installs-{key}"
        if entries and self.tested != key and not passed.exists():
            progress("installing the wheelhouse offline in a clean container")
            self._install(workshop, target, entries, progress, whole)
            files.write(passed, "")
        self.tested = key
        self._save()

    def _install(
        self,
        workshop: Workshop,
        target: Target,
        entries: Sequence[Entry],
        progress: Callable[[str], None],
        whole: bool,
    ) -> None:
        inputs, output = Inputs(workshop, target), bytearray()
        layers = workshop.layers(target, tuple(_apt(entries)))
        image = workshop.images.ensure(target, layers, inputs.deb, progress)
        pip = Environments(workshop.scripts, target, image, inputs.artifact).pip()

        def log(chunk: bytes) -> None:
            output[:] = (output + chunk)[-4000:]

        with workshop.owner.scratch() as scratch:  # the folder itself may be closed to others
            for name in ("requirements.txt", *(entry.filename for entry in entries)):
                files.link(self.path / name, scratch / name)
                (scratch / name).chmod(0o644)
            reply = workshop.scripts.run(
                "offline",
                target,
                image,
                {"whole": whole},
                log=log,
                limits=workshop.settings.limits,
                mounts={"/wheelhouse": scratch, "/pip": pip},
            )
        if reply.exit.status:
            said = one_line(" ".join(output.decode(errors="replace").splitlines()[-4:]), 800)
            raise Refusal("install-failed", f"The wheelhouse does not install offline: {said}")

    def _hash(self, name: str) -> str | None:
        path = self.path / name
        return files.sha256(path) if path.is_file() else None

    def _write_if_changed(self, name: str, text: str) -> None:
        path = self.path / name
        if not (path.is_file() and path.read_bytes() == text.encode()):
            files.write(path, text)

    def _save(self) -> None:
        manifest = {"format": FORMAT, "files": self.ours, "tested": self.tested}
        self._write_if_changed(MANIFEST, json.dumps(manifest, indent=1, sort_keys=True))


def _apt(entries: Sequence[Entry]) -> list[str]:
    return sorted({name for entry in entries for name in entry.apt})
