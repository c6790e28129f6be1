"""Sets ccache up, and carries its entries from one attempt of a job to the next ones.

They leave as an archive, which the host keeps unread and mounts for that job alone. ccache checks
each entry's sum, so one that was cut short is compiled again.
"""

from __future__ import annotations

import contextlib
import glob
import os
import re
import subprocess

from images import wire
from images.wire import ROOT

FOLDER, CONFIG = "/tmp/compile-cache", f"{ROOT}/ccache.conf"
# Only the preprocessor notices a header that a repair has added, so the direct mode is off.
# gcc.sh adds the flags in its settings, where ccache would not see them.
_SETTINGS = """
cache_dir = {folder}
direct_mode = false
compiler_check = none
extra_files_to_hash = {shim_settings}
"""


def _entries() -> set[str]:
    return set(glob.glob(f"{FOLDER}/?/?/*R"))


class CompileCache:
    def __init__(self) -> None:
        """Unpack what the earlier attempts sent. Call this once the shims are installed."""
        os.mkdir(FOLDER)
        for archive in filter(os.path.getsize, glob.glob("/in/compile-cache/*")):
            subprocess.run(["tar", "-xf", archive, "-C", FOLDER], capture_output=True)
        self.earlier = _entries()
        (shim_settings,) = glob.glob(f"{ROOT}/cc/*/*/settings")
        with open(CONFIG, "w") as file:
            file.write(_SETTINGS.format(folder=FOLDER, shim_settings=shim_settings))

    def send(self) -> None:
        """Send the entries that this attempt has added, if the disk has room to pack them."""
        if self.earlier:
            command = ["/.native/gcc/bin/ccache", "--print-stats"]
            stats = subprocess.run(command, env={"CCACHE_DIR": FOLDER}, capture_output=True).stdout
            if hits := re.search(rb"(?:preprocessed_cache_hit|hit_preprocessed)\t(\d+)", stats):
                wire.say(f"Compiles reused from an earlier attempt: {int(hits[1])}")
        if new := _entries() - self.earlier:
            import tarfile

            with contextlib.suppress(OSError):
                with tarfile.open(f"{FOLDER}.tar", "w") as archive:
                    for path in new:
                        archive.add(path, os.path.relpath(path, FOLDER))
                wire.send_file(f"{FOLDER}.tar", is_compile_cache=True)
