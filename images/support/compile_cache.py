"""Sets ccache up, and carries its entries from one build to the next.

They leave as an archive, which the host keeps unread. It mounts that for the same job alone, or
for the same project of the user's own. ccache checks each entry's sum, so one that was cut short
is compiled again.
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
EVERY_FILE = f"{ROOT}/cache-every-file"  # without this, driver.sh caches only slow compiles
# The direct mode skips the preprocessor, and so would miss a header that has newly appeared. It
# serves only a project of which nothing but the text of its C and C++ files has changed.
_SETTINGS = """
cache_dir = {folder}
direct_mode = {is_direct}
compiler_check = none
extra_files_to_hash = {shim_flags}
"""
SHIM_FLAGS = f"{ROOT}/shim-flags"  # gcc.sh adds these, where ccache would not see them
_ONLY_FOR_LINKS = ("LD_FLAGS", "NATIVE_LD", "STATIC_CXX")


def _entries() -> set[str]:
    return set(glob.glob(f"{FOLDER}/?/?/*[MR]"))


class CompileCache:
    def __init__(self, args: wire.BuildArgs) -> None:
        """Unpack what the earlier builds sent."""
        self.surroundings = surroundings = args["surroundings"]
        os.mkdir(FOLDER)
        for archive in filter(os.path.getsize, glob.glob("/in/compile-cache/*")):
            # The direct mode's manifests are packed in a folder that names their surroundings.
            command = ["tar", "-xf", archive, "-C", FOLDER, f"--transform=s,^{surroundings}/,,"]
            subprocess.run(command, capture_output=True)
        self.earlier, self.is_kept = _entries(), args["compile_cache"] == "project"
        for path in self.earlier:
            os.utime(path, (0, 0))  # ccache dates each entry that it uses
        if self.is_kept:
            open(EVERY_FILE, "x").close()
        with open(SHIM_FLAGS, "w") as file:
            print(
                sorted(one for one in args["shim"].items() if one[0] not in _ONLY_FOR_LINKS),
                file=file,
            )
        with open(CONFIG, "w") as file:
            is_direct = str(self.is_kept).lower()
            file.write(_SETTINGS.format(folder=FOLDER, is_direct=is_direct, shim_flags=SHIM_FLAGS))

    def send(self, *, has_built: bool) -> None:
        """Send the new entries, if the disk has room to pack them.

        A project that has been built sends all that it used, and the host then drops the rest.
        """
        if self.earlier:
            command = ["/.native/gcc/bin/ccache", "--print-stats"]
            stats = subprocess.run(command, env={"CCACHE_DIR": FOLDER}, capture_output=True).stdout
            hits = re.findall(rb"^(?:direct|preprocessed)_cache_hit\t(\d+)", stats, re.M)
            wire.say(f"Compiles reused from an earlier build: {sum(map(int, hits))}")
        used = set(filter(os.path.getmtime, _entries()))
        if new := used if has_built and self.is_kept else used - self.earlier:
            import tarfile

            with contextlib.suppress(OSError):
                with tarfile.open(f"{FOLDER}.tar", "w") as archive:
                    for path in new:
                        inside = self.surroundings if path.endswith("M") else ""
                        archive.add(path, os.path.join(inside, os.path.relpath(path, FOLDER)))
                wire.send_file(f"{FOLDER}.tar", is_compile_cache=True)
