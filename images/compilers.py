"""Reports the compilers' include paths and predefined macros, emulated and native."""

from __future__ import annotations

import subprocess
from typing import Any

import shims
import wire

TYPE_CHECKING = False  # builder is not installed in the container
if TYPE_CHECKING:
    from builder.sandbox.plans import ShimPlan


def describe(language: str) -> Any:
    command = ["gcc", "-x", language, "-O2", "-E", "-dM", "-v", "/dev/null"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    search = result.stderr.partition("<...> search starts here:\n")[2].partition("End of")[0]
    return {
        "includes": search.split(),
        "macros": sorted(result.stdout.splitlines()),
        "error": result.stderr[-300:] if result.returncode else "",
    }


def through_shims(plan: ShimPlan, **settings: str) -> Any:
    shims.reinstall({**plan, "shim": {**plan["shim"], **settings}})
    return {language: describe(language) for language in ("c", "c++")}


if __name__ == "__main__":
    plan = wire.plan()
    emulated = through_shims(plan, NATIVE="")
    includes = {
        name: " ".join(f"-idirafter {path}" for path in emulated[language]["includes"])
        for name, language in (("C_INCLUDES", "c"), ("CXX_INCLUDES", "c++"))
    }
    wire.send(emulated=emulated, native=through_shims(plan, **includes), includes=includes)
