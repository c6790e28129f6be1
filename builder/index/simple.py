"""Pages of the simple repository API, in HTML and JSON (PEP 503, 592, 658, 691 and 700)."""

import json
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from html import escape
from typing import Any
from urllib.parse import quote

from packaging.version import Version

from builder.store import Wheel
from builder.text import one_line, printable
from builder.upstream import File

FileEntry = dict[str, Any]
_HEAD = (
    '<!DOCTYPE html>\n<html lang="en"><head><meta charset="utf-8">'
    '<meta name="pypi:repository-version" content="1.1"><title>{}</title></head><body>\n'
)
_FOOT = "</body></html>\n"


def _moment(moment: datetime) -> str:
    return moment.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


def our_entry(wheel: Wheel) -> FileEntry:
    # Never under the older name `dist-info-metadata`. In JSON that crashes bookworm's pip, and in
    # HTML it makes that pip reject MarkupSafe when asked for markupsafe.
    return {
        "filename": wheel.filename,
        "url": quote(wheel.filename),
        "hashes": {"sha256": wheel.sha256},
        "requires-python": wheel.requires_python,
        "core-metadata": {"sha256": wheel.metadata_sha256},
        "size": wheel.size,
        "upload-time": _moment(datetime.fromtimestamp(wheel.published, UTC)),
        "yanked": wheel.yanked is not None and (wheel.yanked or True),
    }


def upstream_entry(file: File) -> FileEntry:
    entry = {
        "filename": file.filename,
        "url": file.url,
        "hashes": file.hashes,
        "requires-python": file.requires_python and one_line(file.requires_python),
        "core-metadata": file.metadata is not None and (file.metadata or True),
        "size": file.size,
        "upload-time": file.uploaded and _moment(file.uploaded),
        "yanked": file.yanked is not None and (one_line(file.yanked) or True),
    }
    return {key: value for key, value in entry.items() if value is not None}


def project_json(name: str, entries: Sequence[FileEntry], versions: Iterable[str]) -> str:
    # Version 1.1 promises a size for every file, which some upstreams do not give.
    api = "1.1" if all("size" in entry for entry in entries) else "1.0"
    ordered = sorted(set(versions), key=Version)
    page = {"meta": {"api-version": api}, "name": name, "versions": ordered, "files": entries}
    return json.dumps(page)


def _hash_text(hashes: dict[str, str]) -> str:
    name = "sha256" if "sha256" in hashes else next(iter(hashes), None)
    return f"{name}={hashes[name]}" if name else ""


def project_html(name: str, entries: Sequence[FileEntry]) -> str:
    lines = [_HEAD.format(f"Links for {escape(name)}")]
    for entry in entries:
        attributes = {"href": f"{entry['url']}#{_hash_text(entry['hashes'])}".removesuffix("#")}
        if python := entry.get("requires-python"):
            attributes["data-requires-python"] = python
        if metadata := entry["core-metadata"]:  # its name before PEP 714 breaks bookworm's pip
            value = "true" if metadata is True else _hash_text(metadata)
            attributes["data-core-metadata"] = value
        if yanked := entry["yanked"]:
            attributes["data-yanked"] = "" if yanked is True else yanked
        text = " ".join(f'{key}="{escape(printable(value))}"' for key, value in attributes.items())
        lines.append(f"<a {text}>{escape(entry['filename'])}</a><br>\n")
    return "".join([*lines, _FOOT])


def root_json(names: Sequence[str]) -> str:
    return json.dumps({"meta": {"api-version": "1.1"}, "projects": [{"name": n} for n in names]})


def root_html(names: Sequence[str]) -> str:
    links = (f'<a href="{name}/">{name}</a><br>\n' for name in map(escape, names))
    return "".join([_HEAD.format("Simple index"), *links, _FOOT])
