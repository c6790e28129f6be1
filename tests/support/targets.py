"""The shipped targets, as parameters of a test."""

import pytest

from builder.model.target import shipped_targets

# No other test needs bullseye's images and native tools, which take minutes to make.
EVERY_TARGET = [pytest.param("bullseye", marks=pytest.mark.extended), "bookworm", "trixie"]
BULLSEYE, BOOKWORM, TRIXIE = shipped_targets().values()
