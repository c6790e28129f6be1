"""What is in a wheel."""

import posixpath
import re
from dataclasses import dataclass, field

from builder.wheels.elf import Elf

LIBRARY_NAME = re.compile(r"\.so(\.\d+)*$")

TAGGED_NAME = re.compile(r"\.(abi3|cpython-[^.]+)\.so$")


@dataclass
class WheelContents:
    """What the audit found. `files` maps each member to its SHA-256."""

    dist_info: str = ""
    metadata: bytes = b""
    files: dict[str, str] = field(default_factory=dict)
    inert: set[str] = field(default_factory=set)  # each __init__.py that imports nothing
    elves: dict[str, Elf] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)

    @property
    def binaries(self) -> dict[str, Elf]:
        """The ELF files that run on the target."""
        return {path: one for path, one in self.elves.items() if not one.foreign}

    @property
    def sections(self) -> dict[str, dict[str, str]]:
        return {path: one.sections for path, one in self.binaries.items()}

    @property
    def libraries(self) -> list[str]:
        """The libraries that it needs and does not bring along."""
        own = {
            name for p, one in self.binaries.items() for name in (posixpath.basename(p), one.soname)
        }
        return sorted({name for one in self.binaries.values() for name in one.needed} - own)


def installed_path(path: str) -> str | None:
    """Say where a member lands in site-packages, if it does."""
    top, _, rest = path.partition("/")
    if not (top.endswith(".data") and rest):
        return path
    scheme, _, rest = rest.partition("/")
    return rest if scheme in ("purelib", "platlib") else None
