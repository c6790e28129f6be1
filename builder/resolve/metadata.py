"""What a wheel or sdist says that it needs."""

import contextlib
import re
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path

from packaging.metadata import parse_email
from packaging.requirements import Requirement

from builder import files
from builder.errors import NotFound, Refusal
from builder.resolve import sdist
from builder.upstream.client import Upstream
from builder.upstream.pages import File

MAX_METADATA = 16 << 20
_MAX_SDIST = 8 << 30


@dataclass(frozen=True)
class Metadata:
    requires: tuple[Requirement, ...] = ()
    requires_python: str | None = None
    reliable: bool = True  # False where only building the sdist would tell


def parse(data: bytes, *, from_sdist: bool = False) -> Metadata:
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
    try:
        with zipfile.ZipFile(path) as wheel:
            for name in wheel.namelist():
                if re.fullmatch(r"[^/]+\.dist-info/METADATA", name):
                    with wheel.open(name) as file:
                        return file.read(MAX_METADATA)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError):
        pass
    raise Refusal("wrong-wheel", "It is not a wheel with readable metadata.")


def of_file(upstream: Upstream, file: File) -> Metadata:
    """Raises Refusal for a file that is unreadable."""
    key = files.key_of(file.hashes or file.url, "metadata")
    saved = upstream.cache.root / "pages" / key
    with contextlib.suppress(FileNotFoundError):
        return parse(saved.read_bytes(), from_sdist=file.is_sdist)
    data = None
    if file.is_sdist:
        data = sdist.inspect(upstream.download(file), _MAX_SDIST).pkg_info
    elif file.metadata is not None:
        with contextlib.suppress(NotFound):
            data = upstream.cache.download(file.url + ".metadata", file.metadata).read_bytes()
    if data is None:
        data = wheel_metadata(upstream.download(file))
    if file.hashes:
        files.write(saved, data)
    return parse(data, from_sdist=file.is_sdist)
