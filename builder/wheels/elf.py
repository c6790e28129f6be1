"""The facts about an ELF file that the audit and `verify` need."""

import hashlib
from dataclasses import dataclass, field
from typing import IO

from builder.model.target import ARCH

MAGIC = b"\x7fELF"
MAX_SECTIONS = 10_000


@dataclass(frozen=True)
class Elf:
    machine: str  # the target's description, or what it is instead
    shared: bool = False
    needed: tuple[str, ...] = ()
    soname: str | None = None
    strings: bytes = b""
    sections: dict[str, str] = field(default_factory=dict)

    @property
    def runs_on_target(self) -> bool:
        return self.machine == ARCH.description

    @property
    def has_debug(self) -> bool:
        return any(name.startswith((".debug_", ".zdebug_")) for name in self.sections)

    def initialises(self, module: str) -> bool:
        """Whether it exports the function that makes it this Python module."""
        return any(
            f"{hook}_{module}\0".encode() in self.strings for hook in ("PyInit", "PyModExport")
        )


def read(file: IO[bytes], size: int) -> Elf:
    try:
        return _read(file, size)
    except Exception:  # a hostile file can make the parser raise anything
        return Elf("a damaged ELF file")


def _read(file: IO[bytes], size: int) -> Elf:
    from elftools.elf.dynamic import DynamicSection
    from elftools.elf.elffile import ELFFile

    elf = ELFFile(file)
    if (elf["e_machine"], elf.elfclass, elf.little_endian) != (
        ARCH.elf_machine,
        ARCH.elf_class,
        True,
    ):
        return Elf(f"{elf.elfclass}-bit {elf.get_machine_arch()}")
    if elf["e_type"] != "ET_REL" and not elf["e_flags"] & ARCH.elf_hard_float:
        return Elf(f"soft-float {elf.get_machine_arch()}")
    sections, needed, soname, strings = {}, [], None, b""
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
        if section.name:
            sections[section.name[:200]] = digest.hexdigest()[:16]
        if isinstance(section, DynamicSection):
            for _, tag in zip(range(1000), section.iter_tags(), strict=False):
                if name := getattr(tag, "needed", None):
                    needed.append(name)
                soname = getattr(tag, "soname", soname)
    hooks = b"".join(s + b"\0" for s in strings.split(b"\0") if b"PyInit_" in s or b"PyModExp" in s)
    return Elf(ARCH.description, elf["e_type"] == "ET_DYN", tuple(needed), soname, hooks, sections)
