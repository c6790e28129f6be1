"""Carries the entries of compile_cache.sh from one attempt of a job to its next ones.

They leave as an archive, which the host keeps unread and mounts for that job alone. An entry that
was cut short fails gzip's check, and is compiled again.
"""

from __future__ import annotations

import contextlib
import glob
import os
import shutil

from images import wire

FOLDER = "/tmp/compile-cache"


def restore() -> None:
    """Unpack what the earlier attempts sent."""
    os.makedirs(f"{FOLDER}/new")
    for archive in filter(os.path.getsize, glob.glob("/in/compile-cache/*")):
        with contextlib.suppress(OSError):
            shutil.unpack_archive(archive, f"{FOLDER}/earlier", "tar")


def send() -> None:
    """Send the entries that this attempt has added, unless the disk has no room to pack them."""
    with contextlib.suppress(OSError), open(f"{FOLDER}/hits") as hits:
        wire.say(f"Compiles reused from an earlier attempt: {len(hits.readlines())}")
    with contextlib.suppress(OSError):
        if os.listdir(f"{FOLDER}/new"):
            archive = shutil.make_archive(f"{FOLDER}/new", "tar", f"{FOLDER}/new")
            wire.send_file(archive, is_compile_cache=True)
