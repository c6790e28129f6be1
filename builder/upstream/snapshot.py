"""Fetches a .deb that the mirrors have dropped from Debian's snapshot service."""

import json
from pathlib import Path
from urllib.parse import quote

from builder.errors import NotFound, UpstreamError
from builder.model.artifacts import Deb
from builder.upstream.http import Http

MAX_ANSWER = 1 << 20


def download(http: Http, service: str, deb: Deb) -> Path:
    """Ask for the file's SHA-1, by which the service keeps it. Its SHA-256 must be the lock's."""
    architecture = deb.path.removesuffix(".deb").rpartition("_")[2]
    url = f"{service}mr/binary/{deb.name}/{quote(deb.version, safe='')}/binfiles"
    try:
        listed = json.loads(http.get(url, MAX_ANSWER))["result"]
        hashes = [str(one["hash"]) for one in listed if one["architecture"] == architecture]
    except (ValueError, KeyError, TypeError):
        raise UpstreamError(f"The snapshot service gave no list for {deb.name}.") from None
    if not hashes:
        raise NotFound(f"The snapshot service has no {deb.name} {deb.version}.")
    return http.download(f"{service}file/{quote(hashes[0], safe='')}", {"sha256": deb.sha256})
