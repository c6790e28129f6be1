"""Hands a starting Python over to the native one, if the build has that.

Every Python of a build environment loads this first, through a .pth file. The program on disk
stays the target's own, for the tools that inspect it.
"""

import os
import stat
import sys

FOLDER = "/native-python"
# Says to the next program of this process, and to no other, what it is to be.
STAGE = "_BUILDER_PYTHON"
EMULATED = "emulated"


def hand_over() -> None:
    import _imp

    with open("/proc/self/cmdline", "rb") as file:
        command = file.read().split(b"\0")[:-1]
    facts = {
        "version": sys.version,
        "multiarch": sys.implementation._multiarch,
        "suffixes": _imp.extension_suffixes(),
        "uname": tuple(os.uname()),
        "library_path": os.environ.get("LD_LIBRARY_PATH"),
        "command": command,
    }
    environment = {**os.environ, STAGE: repr(facts), "LD_LIBRARY_PATH": FOLDER}
    os.execve(f"{FOLDER}/python", command, environment)


def start() -> None:
    stage = os.environ.pop(STAGE, None)
    if stage is None:
        try:
            # A process that reads a pipe could not start again emulated: its input would be gone.
            if os.path.isdir(FOLDER) and stat.S_ISCHR(os.fstat(0).st_mode):
                hand_over()
        except OSError:
            pass
    elif stage != EMULATED:
        import _builder_native

        _builder_native.pose_as_target(eval(stage), {STAGE: EMULATED}, FOLDER)


start()
