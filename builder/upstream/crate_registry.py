"""Crates named by a Cargo.lock. They are only downloaded here; cargo never runs on the host."""

import json
import tomllib
from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path

from builder.errors import NotFound, Refusal, UpstreamError
from builder.model import Cause, Crate
from builder.text import redact
from builder.upstream.http import Http

MAX_CRATES = 2000
MAX_ENTRY = 64 << 20


def locked_crates(lockfiles: Iterable[str]) -> tuple[Crate, ...]:
    """List the crates that come from the default registry; cargo will fail on any other."""
    found: dict[tuple[str, str], Crate] = {}
    try:
        for text in lockfiles:
            data = tomllib.loads(text)
            for entry in data.get("package", []):
                name, version, source = entry["name"], entry["version"], entry.get("source", "")
                if source.startswith("registry+") and source.endswith(".io-index"):
                    old_key = f"checksum {name} {version} ({source})"
                    digest = entry.get("checksum", data.get("metadata", {}).get(old_key))
                    found[name, version] = Crate(name=name, version=version, sha256=digest)
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        raise Refusal(Cause.BAD_SDIST, "Its Cargo.lock is malformed or lacks checksums.") from None
    if len(found) > MAX_CRATES:
        raise Refusal(Cause.BAD_SDIST, f"Its Cargo.lock names more than {MAX_CRATES} crates.")
    return tuple(found[key] for key in sorted(found))


def _prefix(name: str) -> str:
    return {1: "1", 2: "2", 3: f"3/{name[0]}"}.get(len(name), f"{name[:2]}/{name[2:4]}")


class Registry:
    """A sparse cargo registry."""

    def __init__(self, http: Http, url: str) -> None:
        self._http, self._url = http, url
        try:
            self.template = str(json.loads(http.get(f"{url}config.json", 1 << 20))["dl"])
        except (ValueError, KeyError, TypeError):
            raise UpstreamError(
                f"{redact(url)} is not a sparse cargo registry.", "Check crates_url."
            ) from None

    def versions(self, name: str, as_of: datetime | None) -> bytes:
        """Fetch a crate's file of the index, without the versions published after a date."""
        try:
            lines = self._http.get(f"{self._url}{_prefix(name)}/{name}", MAX_ENTRY).splitlines()
        except NotFound:
            return b""
        last = as_of.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ") if as_of else "9999"
        try:
            kept = [one for one in lines if one and (json.loads(one).get("pubtime") or "") <= last]
        except (ValueError, AttributeError, TypeError):
            problem = f"The registry's entry for the crate {name} is malformed."
            raise UpstreamError(problem, "Check crates_url.") from None
        return b"\n".join(kept)

    def download(self, crate: Crate) -> Path:
        name, prefix = crate.name, _prefix(crate.name)
        url = self.template + ("" if "{" in self.template else "/{crate}/{version}/download")
        for marker, value in {
            "crate": name,
            "version": crate.version,
            "prefix": prefix,
            "lowerprefix": prefix.lower(),
            "sha256-checksum": crate.sha256,
        }.items():
            url = url.replace(f"{{{marker}}}", value)
        return self._http.download(url, {"sha256": crate.sha256})
