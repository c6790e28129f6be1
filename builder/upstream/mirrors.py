"""Where Debian's services are: as the settings say, or else as this machine's own apt does."""

import contextlib
import functools
import re
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

from builder.config import Settings
from builder.errors import MachineError

APT_TEMPLATE = Path("/usr/share/python-apt/templates/Debian.info")
APT_LISTS = Path("/var/lib/apt/lists")
_OWN_SERVICE = "://deb."  # Debian keeps its other services under sibling names of this one


@functools.cache
def _machines_mirrors() -> dict[str, str]:
    """Map the label of each repository that this machine's apt has fetched to its first address."""
    if not shutil.which("apt-get"):
        return {}
    # This fetches nothing. `indextargets` gives labels too, but may read every package list first.
    query = ["apt-get", "update", "--print-uris"]
    listed = subprocess.run(query, capture_output=True, text=True, check=False).stdout
    found: dict[str, str] = {}
    for address, start in re.findall(r"^'(https?://\S+/)dists/\S+ (\S+)InRelease ", listed, re.M):
        for release in APT_LISTS.glob(f"{start}*Release"):
            if label := re.search(r"^Label: (.+)$", release.read_text(errors="replace"), re.M):
                found.setdefault(label[1], address)
    return found


@functools.cache
def _debians_own_mirror() -> str | None:
    """Read the address in python-apt-common, which Debian's derivatives have too."""
    text = APT_TEMPLATE.read_text(errors="replace") if APT_TEMPLATE.exists() else ""
    match = re.search(r"^BaseURI: (https?://[\w.-]+/debian/)$", text, re.M)
    return match[1] if match else None


def default_mirror() -> str:
    """Find the machine's own Debian mirror, or on other systems Debian's own."""
    if mirror := _machines_mirrors().get("Debian") or _debians_own_mirror():
        return mirror
    remedy = "Run `apt-get install python-apt-common`, or set debian_mirror."
    raise MachineError("No Debian mirror is known.", remedy)


def default_archive() -> str | None:
    """Find Debian's archive of old releases, if the default mirror is Debian's own service."""
    usual = default_mirror()
    return usual.replace(_OWN_SERVICE, "://archive.") if _OWN_SERVICE in usual else None


def security_mirrors(settings: Settings, main_mirror: str) -> Iterator[str]:
    """List where to look for a security suite, in order."""
    if settings.debian_security_mirror:
        yield settings.debian_security_mirror
        return
    if main_mirror.endswith("/debian/"):
        yield _beside(main_mirror)
    if own := _machines_mirrors().get("Debian-Security"):
        yield own
    with contextlib.suppress(MachineError):
        yield _beside(_debians_own_mirror() or default_mirror())


def _beside(mirror: str) -> str:
    return mirror.removesuffix("/") + "-security/"


def snapshot_service(settings: Settings) -> str | None:
    """Find the service that keeps every package that Debian has ever published."""
    if settings.debian_snapshot:
        return settings.debian_snapshot
    for mirror in (_machines_mirrors().get("Debian"), _debians_own_mirror()):
        if mirror and _OWN_SERVICE in mirror:
            return f"https://snapshot.{mirror.partition(_OWN_SERVICE)[2].partition('/')[0]}/"
    return None
