"""pip's options about where packages come from, as a requirements file has them."""

import os
import shlex
from pathlib import Path
from urllib.parse import urlsplit

from builder.errors import UsageError
from builder.model import Indexes
from builder.model.indexes import ALL, NOWHERE, UPSTREAM
from builder.resolve.lines import Requirements
from builder.resolve.releases import with_choice
from builder.text import one_line, redact

_SHORT = {"-i": "--index-url", "-f": "--find-links"}
_FLAGS = ("--no-index", "--pre", "--prefer-binary", "--require-hashes", "--no-require-hashes")
_WITH_VALUE = (
    "--index-url",
    "--extra-index-url",
    "--find-links",
    "--no-binary",
    "--only-binary",
    "--all-releases",
    "--only-final",
    "--trusted-host",
    "--use-feature",
)


def is_piwheels(address: str) -> bool:
    """Whether an address is in piwheels' domain, and not merely on a host with that name."""
    return (urlsplit(address).hostname or "").split(".")[-2:-1] == ["piwheels"]


def address_of(text: str, base: Path) -> str:
    """Make an address of what a person wrote for an index. A relative path starts from `base`."""
    if "${" in text:
        variable = text.partition("${")[2].partition("}")[0]
        raise UsageError(f"The variable {one_line(variable, 60)} is not set.", "Set it.")
    if "://" not in text and not text.startswith("file:"):
        path = base / os.path.expanduser(text.replace("\\", "/"))
        if "@" not in text or os.path.exists(path):  # else it is a mistyped address with a login
            return Path(os.path.abspath(path)).as_uri()
    try:
        parts = urlsplit(text)
        is_whole = parts.scheme == "file" or (parts.scheme in ("http", "https") and parts.hostname)
        is_whole = is_whole and parts.port != 0
    except ValueError:
        is_whole = False
    if not is_whole:  # it is not shown, since a login with a slash in it would be
        raise UsageError(
            "That is not an http://, https:// or file: address.",
            "Check how it starts, and write any / @ or # in a login as %2F, %40 or %23.",
        )
    return parts._replace(scheme=parts.scheme.lower()).geturl()


def index_address(text: str, base: Path, origin: str, found: Requirements) -> str:
    """Read an index's address. piwheels has only its own builds of upstream's releases."""
    address = address_of(text, base)
    if not is_piwheels(address):
        return address
    found.warnings.append(f"{origin}: {redact(address)} is passed over; builder does its job.")
    return UPSTREAM


def apply(text: str, origin: str, beside: Path, found: Requirements) -> None:
    """Follow a line of options. `beside` is the folder of its file."""
    try:
        words = shlex.split(text.replace("\\", "/"))
    except ValueError:
        raise UsageError("A quotation is not closed.", "Close it.") from None
    while words:
        word = words.pop(0)
        option, _, value = word.partition("=")
        if word[:2] in _SHORT:
            option, value = _SHORT[word[:2]], word[2:].removeprefix("=")
        if option not in (*_FLAGS, *_WITH_VALUE):
            shown = option if option.startswith("-") else "line"
            raise UsageError(f"The option {one_line(shown, 60)} is not supported.", "Remove it.")
        if option in _WITH_VALUE and not value:
            if not words:
                raise UsageError(f"{option} has no value.", "Give it one.")
            value = words.pop(0)
        _apply_one(option, value, origin, beside, found)


def _apply_one(option: str, value: str, origin: str, beside: Path, found: Requirements) -> None:
    indexes = found.indexes
    match option:
        case "--index-url":
            address = index_address(value, Path(), origin, found)
            found.indexes = indexes.merge(Indexes(default=address))
        case "--extra-index-url":
            address = index_address(value, Path(), origin, found)
            if address != UPSTREAM:
                found.indexes = indexes.merge(Indexes(extra=(address,)))
        case "--find-links":  # as with pip, beside the file if it is there
            base = beside if os.path.exists(beside / value) else Path()
            address = index_address(value, base, origin, found)
            found.indexes = indexes.merge(Indexes(find_links=(address,)))
        case "--no-index":
            found.indexes = indexes.replace(default=NOWHERE)
        case "--no-binary" | "--only-binary":
            binary = with_choice(indexes.binary, value, option == "--only-binary")
            found.indexes = indexes.replace(binary=binary)
        case "--pre":
            found.prereleases.set(ALL, allowed=True)
        case "--all-releases" | "--only-final":
            found.prereleases.set(value, allowed=option == "--all-releases")
