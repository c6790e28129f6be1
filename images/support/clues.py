"""Puts in the log what hooks/_builder_clues.py and the shims have noted."""

from __future__ import annotations

import glob
import os
import re
import shutil

from images import wire
from images.shims import install as shims
from images.wire import ROOT

MOST = 8
# Builds look for these only to see whether they can use them.
_OPTIONAL = re.compile(r"program (git|hg|svn|s?ccache|clang\S*|python\S*|lsb_release|\S+\.exe)")


def _read(name: str) -> str:
    try:
        with open(f"{ROOT}/{name}", errors="replace") as file:
            file.seek(max(0, os.fstat(file.fileno()).st_size - 100_000))
            return file.read()
    except OSError:
        return ""


def tell_sought() -> None:
    """Name the last few things that the build looked for and did not find."""
    latest = dict.fromkeys(reversed(_read("sought").splitlines()))
    missing = [
        line
        for line in latest
        if not _OPTIONAL.fullmatch(line)
        if not (line.startswith("program ") and shutil.which(line.partition(" ")[2]))
    ]
    for line in reversed(missing[:MOST]):
        wire.say(f"The build looked for the {line[:200]}")


def tell_warnings() -> None:
    """Repeat the warnings that gcc.sh kept. Some builds, such as cargo's, hide them."""
    for path in sorted(glob.glob(f"{ROOT}/warnings-*")):
        compiler = path.rpartition("-")[2]
        with open(path, errors="replace") as file:
            for line in dict.fromkeys(file):
                if "warning: " in line or "note: " in line:
                    wire.say(f"{compiler} said: {line.strip()}")


def tell_hidden() -> None:
    """Show the messages of the last compile and the last command, which a failed build may hide."""
    if header := shims.last_missing_header():
        wire.say(f"The last compile lacked the header {header}")
    if text := _read("hidden").strip():
        wire.say(f"The last command said:\n{text}")
