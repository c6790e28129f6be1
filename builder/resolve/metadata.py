"""What a wheel or sdist says that it needs."""

import contextlib
import re
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path

from packaging.metadata import parse_email
from packaging.requirements import Requirement

from builder.errors import Refusal
from builder.keys import key_of
from builder.model import Cause
from builder.resolve import sdist
from builder.upstream import File, PackageIndex

MAX_METADATA = 16 << 20
_MAX_SDIST = 8 << 30


@dataclass(frozen=True)
class Metadata:
    requires: tuple[Requirement, ...] = ()
    requires_python: str | None = None
    reliable: bool = True  # False where only building the sdist would tell


def parse(data: bytes, *, from_sdist: bool = False) -> Metadata:
    """Parse core metadata, leaving out any requirement that is malformed."""
    raw = parse_email(data)[0]
    requires = []
    for line in raw.get("requires_dist", []):
        # Old wheels say `>=1.0.*` or `>=3.6"`, which pip read leniently until 24.1.
        for text in (line, re.sub(r"([<>]=?\s*[\d.]+?)\.\*", r"\1", line)):
            with contextlib.suppress(ValueError, RecursionError):
                requires.append(Requirement(text))
                break
    version = tuple(int(part) for part in re.findall(r"\d{1,3}", raw.get("metadata_version", "")))
    dynamic = {field.lower() for field in raw.get("dynamic", [])}
    static = version >= (2, 2) and "requires-dist" not in dynamic
    return Metadata(tuple(requires), raw.get("requires_python"), static or not from_sdist)


def wheel_metadata(path: Path) -> bytes:
    """Read a wheel's METADATA file."""
    try:
        with zipfile.ZipFile(path) as wheel:
            for name in wheel.namelist():
                if re.fullmatch(r"[^/]+\.dist-info/METADATA", name):
                    with wheel.open(name) as file:
                        return file.read(MAX_METADATA)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError):
        pass
    raise Refusal(Cause.WRONG_WHEEL, "It is not a wheel with readable metadata.")


def of_file(file: File, index: PackageIndex) -> Metadata:
    """Fetch what a file of an index states. Raises Refusal if the file is unreadable."""
    return parse(text_of(file, index), from_sdist=file.is_sdist)


def text_of(file: File, index: PackageIndex) -> bytes:
    """Fetch a wheel's METADATA, or an sdist's PKG-INFO."""
    key = key_of(file.hashes or file.url, "metadata")
    if (saved := index.cache.recall(key)) is not None:
        return saved
    if file.is_sdist:
        data = sdist.inspect(index.download(file), _MAX_SDIST).pkg_info
    else:
        data = index.core_metadata(file) or wheel_metadata(index.download(file))
    if file.hashes:
        index.cache.remember(key, data)
    return data
