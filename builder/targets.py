"""The shipped targets, and what a target means to `packaging`."""

import functools
import tomllib
from pathlib import Path

from packaging import tags
from packaging.markers import Marker, UndefinedComparison, UndefinedEnvironmentName
from packaging.specifiers import InvalidSpecifier, SpecifierSet

from builder.model import Target

_PACKAGE = Path(__file__).parent
# An installed package carries images/ inside it; a checkout has it alongside.
IMAGES = _PACKAGE / "_images" if (_PACKAGE / "_images").is_dir() else _PACKAGE.parent / "images"
TRIPLET = "arm-linux-gnueabihf"


@functools.cache
def shipped() -> dict[str, Target]:
    data = tomllib.loads((IMAGES / "targets.toml").read_text())
    return {
        name: Target.model_validate({"name": name, "suite": name} | data["defaults"] | values)
        for name, values in data["targets"].items()
    }


@functools.cache
def tag_ranks(target: Target) -> dict[tags.Tag, int]:
    """Every tag that the target installs; lower is better."""
    version = tuple(int(part) for part in target.python_short.split("."))
    interpreter = f"cp{version[0]}{version[1]}"
    newest = int(target.glibc.split(".")[1])
    platforms = [f"manylinux_2_{minor}_armv7l" for minor in range(newest, 16, -1)]
    platforms += ["manylinux2014_armv7l", "linux_armv7l"]
    ordered = [
        *tags.cpython_tags(version, [interpreter], platforms),
        *tags.compatible_tags(version, interpreter, platforms),
    ]
    return {tag: rank for rank, tag in reversed(list(enumerate(ordered)))}


def applies(marker: Marker | None, target: Target, extra: str = "") -> bool:
    if marker is None:
        return True
    environment = {
        "extra": extra,
        "implementation_name": "cpython",
        "implementation_version": target.python_version,
        "os_name": "posix",
        "platform_machine": "armv7l",
        "platform_python_implementation": "CPython",
        "platform_release": "6.1.0",
        "platform_system": "Linux",
        "platform_version": "",
        "python_full_version": target.python_version,
        "python_version": target.python_short,
        "sys_platform": "linux",
    }
    try:
        return marker.evaluate(environment)
    except (UndefinedComparison, UndefinedEnvironmentName, KeyError, ValueError):
        return False


@functools.lru_cache(4096)
def accepts(requires_python: str | None, python_version: str) -> bool:
    """Like pip, take a malformed Requires-Python as no restriction."""
    try:
        return SpecifierSet(requires_python or "").contains(python_version, prereleases=True)
    except InvalidSpecifier:
        return True
