"""Serves the files of one tree. A wheel or an input goes out only if it has the right hash."""

import functools
import os
import re
from pathlib import Path

from starlette.exceptions import HTTPException
from starlette.responses import Response
from starlette.staticfiles import StaticFiles
from starlette.types import Scope

from builder import files
from builder.errors import DamagedData
from builder.index.serving.usage_counter import UsageCounter
from builder.index.tree import Tree
from builder.store import Store
from builder.store.usage import Event, Use

_TEXT = "text/plain; charset=utf-8"
_TYPES = {
    ".whl": "application/octet-stream",
    ".metadata": _TEXT,
    ".txt": _TEXT,
    ".xml": "application/atom+xml",
}


@functools.lru_cache(10_000)
def _digest(path: Path, *identity: int) -> str:
    """Hash a file once for as long as its inode, size and times stay the same."""
    return files.sha256(path)


class Downloads(StaticFiles):
    """Starlette refuses any path or link that leads outside the directory."""

    def __init__(self, tree: Tree, store: Store, usage: UsageCounter) -> None:
        self._tree, self._store, self._usage, self._root = tree, store, usage, tree.root
        super().__init__(directory=self._root, html=True, check_dir=False)

    async def get_response(self, path: str, scope: Scope) -> Response:
        if "\0" in path or len(path) > 600 or re.search(r"(^|/)\.[^/]", path):
            raise HTTPException(404)
        try:
            response = await super().get_response(path, scope)
        except OSError:
            raise HTTPException(404) from None
        suffix = path[path.rfind(".") :]
        if response.status_code == 200 and suffix in _TYPES:
            response.headers["Content-Type"] = _TYPES[suffix]
        lasting = suffix in (".whl", ".metadata") or path.startswith("inputs/")
        response.headers["Cache-Control"] = "max-age=31536000, immutable" if lasting else "no-cache"
        response.headers["X-Content-Type-Options"] = "nosniff"
        return response

    def lookup_path(self, path: str) -> tuple[str, os.stat_result | None]:
        match path.split("/"):
            case [target, "simple", name, filename] if ".whl" in filename:
                for wheel in self._tree.offered(name, target):
                    for stored, digest in wheel.files.items():
                        if stored.name == filename:
                            if stored == wheel.path:
                                self._usage.count(Event(Use.DOWNLOAD, name, target, wheel.private))
                            return _sound_copy(digest, stored, self._root / path)
            case ["inputs", _, digest]:
                if self._tree.offers_input(digest):
                    return _sound_copy(digest, self._store.inputs.path(digest), self._root / path)
            case _:
                return super().lookup_path(path)
        return "", None


def _sound_copy(digest: str, stored: Path, in_index: Path) -> tuple[str, os.stat_result]:
    for path in (stored, in_index):
        if path.is_file():
            found = path.stat()
            identity = found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns
            if _digest(path, *identity) == digest:
                return str(path), found
    raise DamagedData(stored, "is damaged or missing")
