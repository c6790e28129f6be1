"""The processors that targets run on. All that is particular to one is in images/targets.toml."""

import tomllib
from pathlib import Path

from builder.model.base import Model

_PACKAGE = Path(__file__).parents[1]
# An installed package carries images/ inside it; a checkout has it alongside.
IMAGES = _PACKAGE / "_images" if (_PACKAGE / "_images").is_dir() else _PACKAGE.parent / "images"
TARGET_DATA = tomllib.loads((IMAGES / "targets.toml").read_text())


class Architecture(Model):
    """A processor. images/targets.toml explains each value."""

    machine: str
    debian: str
    triplet: str
    rust_triple: str
    docker_platform: str
    description: str
    host_machines: tuple[str, ...]
    other_machines: tuple[str, ...]
    personality: str
    kernel: str
    oldest_manylinux_glibc: int
    suites_with_32_bit_time: tuple[str, ...]
    qemu_cpu: str
    binfmt_magic: str
    elf_machine: str
    elf_class: int
    elf_hard_float: int


ARCHITECTURES = {
    machine: Architecture(machine=machine, **values)
    for machine, values in TARGET_DATA["architectures"].items()
}


def architecture_named(machine: object) -> Architecture:
    if not (isinstance(machine, str) and machine in ARCHITECTURES):
        raise ValueError(f"this builder knows only {', '.join(ARCHITECTURES)}; upgrade it")
    return ARCHITECTURES[machine]
