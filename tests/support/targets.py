"""The shipped targets, as parameters of a test."""

import pytest

from builder.model.target import shipped_targets

BULLSEYE, BOOKWORM, TRIXIE, BOOKWORM_ARM64, TRIXIE_ARM64 = shipped_targets().values()
# The other tests share trixie's images and native tools. Each further set takes minutes to make.
EVERY_TARGET = [
    *(
        pytest.param(name, marks=pytest.mark.extended)
        for name in ("bullseye", "bookworm", "trixie-arm64")
    ),
    "trixie",
]
# One layer serves every test that needs any of these.
TOOLS = ["cmake", "git", "meson", "ninja-build", "openssl"]
