"""The facts about an ELF file that the audit and `verify` need."""

import hashlib
import itertools
import re
from dataclasses import dataclass, field
from typing import IO

from builder.model import Architecture

MAGIC = b"\x7fELF"
MAX_SECTIONS, MAX_NAMED = 10_000, 100
_SONAME = re.compile(rb"lib[\w+.-]{1,60}\.so(?:\.\d{1,4}){1,3}(?=\0)")


@dataclass(frozen=True)
class Elf:
    foreign: str | None  # what it is, if it does not run on the target
    shared: bool = False
    needed: tuple[str, ...] = ()
    soname: str | None = None
    strings: bytes = b""
    sections: dict[str, str] = field(default_factory=dict)
    opened: tuple[str, ...] = ()  # the libraries that it names, if it calls dlopen
    alignment: int = 0  # the largest pages on which it loads

    @property
    def has_debug(self) -> bool:
        return any(name.startswith((".debug_", ".zdebug_")) for name in self.sections)

    def initialises(self, module: str) -> bool:
        """Whether it exports the function that makes it this Python module."""
        return any(
            f"{hook}_{module}\0".encode() in self.strings for hook in ("PyInit", "PyModExport")
        )


def read(file: IO[bytes], size: int, architecture: Architecture) -> Elf:
    try:
        return _read(file, size, architecture)
    except Exception:  # a hostile file can make the parser raise anything
        return Elf("a damaged ELF file")


def _read(file: IO[bytes], size: int, architecture: Architecture) -> Elf:
    from elftools.elf.dynamic import DynamicSection
    from elftools.elf.elffile import ELFFile

    elf = ELFFile(file)
    wanted = (architecture.elf_machine, architecture.elf_class, True)
    if (elf["e_machine"], elf.elfclass, elf.little_endian) != wanted:
        return Elf(f"{elf.elfclass}-bit {elf.get_machine_arch()}")
    if elf["e_type"] != "ET_REL" and architecture.elf_flags & ~elf["e_flags"]:
        return Elf(f"soft-float {elf.get_machine_arch()}")
    sections, needed, soname, strings = {}, [], None, b""
    named: set[bytes] = set()
    budget = size  # sections that overlap could otherwise be made to take for ever
    for number in range(min(elf.num_sections(), MAX_SECTIONS)):
        section = elf.get_section(number)
        length = 0 if section["sh_type"] == "SHT_NOBITS" else section["sh_size"]
        budget -= length
        if budget < 0:
            raise ValueError("overlapping sections")
        file.seek(section["sh_offset"])
        digest = hashlib.sha256()
        for start in range(0, length, 1 << 20):
            chunk = file.read(min(1 << 20, length - start))
            digest.update(chunk)
            if section.name == ".dynstr" and len(strings) < 32 << 20:
                strings += chunk
            elif section.name == ".rodata" and len(named) < MAX_NAMED:
                named.update(_SONAME.findall(chunk)[:MAX_NAMED])
        if section.name:
            sections[section.name[:200]] = digest.hexdigest()[:16]
        if isinstance(section, DynamicSection):
            for _, tag in zip(range(1000), section.iter_tags(), strict=False):
                if name := getattr(tag, "needed", None):
                    needed.append(name)
                soname = getattr(tag, "soname", soname)
    hooks = b"".join(s + b"\0" for s in strings.split(b"\0") if b"PyInit_" in s or b"PyModExp" in s)
    opened = tuple(sorted(map(bytes.decode, named))) if b"\0dlopen\0" in strings else ()
    loaded = itertools.islice(elf.iter_segments("PT_LOAD"), MAX_SECTIONS)
    alignment = min((segment["p_align"] for segment in loaded), default=0)
    is_shared = elf["e_type"] == "ET_DYN"
    return Elf(None, is_shared, tuple(needed), soname, hooks, sections, opened, alignment)
