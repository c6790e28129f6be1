"""The processors that targets run on. All that is particular to one is in images/targets.toml."""

import tomllib
from pathlib import Path

from builder.model.base import Model

_PACKAGE = Path(__file__).parents[1]
# An installed package carries images/ inside it; a checkout has it alongside.
IMAGES = _PACKAGE / "_images" if (_PACKAGE / "_images").is_dir() else _PACKAGE.parent / "images"
TARGET_DATA = tomllib.loads((IMAGES / "targets.toml").read_text())


class Processor(Model):
    """The processor that a container finds itself on."""

    qemu_cpu: str
    cpuinfo: str | None = None  # the file for /proc/cpuinfo, in place of the host's


class Architecture(Model):
    """A family of processors. images/targets.toml explains each value."""

    machine: str
    suites: tuple[str, ...]
    target_suffix: str
    debian: str
    triplet: str
    rust_triple: str
    docker_platform: str
    description: str
    path_words: str
    host_machines: tuple[str, ...]
    other_machines: tuple[str, ...] = ()
    personality: str
    kernel: str
    oldest_manylinux_glibc: int
    suites_with_32_bit_time: tuple[str, ...] = ()
    has_rival_lock_policy: bool = False
    page_size: int
    linker_flags: tuple[str, ...] = ()
    qemu: str
    board: Processor
    baseline: Processor
    binfmt_magic: str
    elf_machine: str
    elf_class: int
    elf_flags: int = 0
    environment: dict[str, str] = {}

    def __hash__(self) -> int:
        return hash(self.machine)


ARCHITECTURES = {
    machine: Architecture(machine=machine, **values)
    for machine, values in TARGET_DATA["architectures"].items()
}
DEFAULT_ARCHITECTURE = ARCHITECTURES["armv7l"]


def architecture_named(machine: object) -> Architecture:
    if not (isinstance(machine, str) and machine in ARCHITECTURES):
        raise ValueError(f"this builder knows only {', '.join(ARCHITECTURES)}; upgrade it")
    return ARCHITECTURES[machine]


def architecture_of_platform(platform: str) -> Architecture:
    """Find the processor that Docker calls so. Raises ValueError."""
    known = {one.docker_platform: one for one in ARCHITECTURES.values()}
    found = known.get(platform.strip().lower().removesuffix("/v8"))
    if found is None:
        raise ValueError(f"write {' or '.join(known)}")
    return found
