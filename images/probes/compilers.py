"""Reports the compilers' include paths and predefined macros, emulated and native."""

from __future__ import annotations

import subprocess
from typing import Any

from images import wire
from images.shims import install as shims

TYPE_CHECKING = False  # builder is not installed in the container
if TYPE_CHECKING:
    from builder.sandbox.script_args import ShimArgs


def describe(language: str) -> Any:
    command = ["gcc", "-x", language, "-O2", "-E", "-dM", "-v", "/dev/null"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    search = result.stderr.partition("<...> search starts here:\n")[2].partition("End of")[0]
    return {
        "includes": search.split(),
        "macros": sorted(result.stdout.splitlines()),
        "error": result.stderr[-300:] if result.returncode else "",
    }


def through_shims(args: ShimArgs, **settings: str) -> Any:
    shims.reinstall(args, **settings)
    return {language: describe(language) for language in ("c", "c++")}


def main(args: ShimArgs) -> None:
    emulated = through_shims(args, NATIVE="")
    includes = {
        name: " ".join(f"-idirafter {path}" for path in emulated[language]["includes"])
        for name, language in (("C_INCLUDES", "c"), ("CXX_INCLUDES", "c++"))
    }
    native = through_shims(args, **includes)
    wire.send("comparison", emulated=emulated, native=native, shim=includes)
