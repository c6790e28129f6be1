"""The signed apt repositories that a target has beside Debian's own."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

from builder import files
from builder.config import AptRepository, Settings
from builder.keys import key_of
from builder.model import Target
from builder.text import decode, redact


@dataclass(frozen=True)
class Repository:
    entry: AptRepository
    suite: str

    @property
    def address(self) -> str:
        """Its address as a lock has it, with no login."""
        return redact(self.entry.url)

    @property
    def suite_url(self) -> str:
        return f"{self.entry.url}dists/{self.suite}/"

    @property
    def key(self) -> str:
        """Name all that its lists depend on. With another signing key, they are checked anew."""
        signer = files.read_input(self.entry.keyring).hex()
        return key_of(self.address, self.suite, self.entry.components, signer)

    def source_line(self, folder: Path) -> str:
        """Write its line of sources.list, and its key into a folder."""
        data = files.read_input(self.entry.keyring)
        # apt goes by a key's file name, and publishers call an armoured one *.gpg or *.key too.
        is_armoured = b"-----BEGIN PGP" in data
        path = folder / f"{self.key}.{'asc' if is_armoured else 'gpg'}"
        files.write(path, decode(data) if is_armoured else data)
        components = " ".join(self.entry.components)
        return f"deb [signed-by={path}] {self.entry.url} {self.suite} {components}\n"

    def signed_list(self, lists: Path) -> Path | None:
        """Find apt's copy of its Release file. apt names each by its address."""
        start = unquote(redact(self.suite_url).partition("://")[2])
        named = {unquote(path.name.replace("_", "/")): path for path in lists.glob("*Release")}
        return named.get(f"{start}InRelease") or named.get(f"{start}Release")

    def indexes(self, lists: Path) -> dict[str, str]:
        """Map each file that its signed Release lists to its SHA-256."""
        release = self.signed_list(lists)
        text = release.read_text(errors="replace") if release else ""
        return {name: digest for digest, name in re.findall(r"^ (\w{64}) +\d+ (\S+)$", text, re.M)}

    def path_of(self, url: str) -> str | None:
        """Give the place of a file in this repository, if that is where it is."""
        start, whole = unquote(self.address), unquote(redact(url))
        return os.path.normpath(whole.removeprefix(start)) if whole.startswith(start) else None


def repositories_of(target: Target, settings: Settings) -> list[Repository]:
    """List a target's repositories, with the longer address first where one holds another."""
    found = (
        Repository(entry, entry.suite or target.suite)
        for entry in settings.apt_repositories
        if not entry.targets or target.name in map(str.lower, entry.targets)
    )
    return sorted(found, key=lambda one: -len(one.address))
