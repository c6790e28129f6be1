"""Debian's cross compilers, standing in for the emulated ones where they are known to agree."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from builder.keys import key_of
from builder.model.inputs import Deb
from builder.model.lock import Lock
from builder.model.procedure import PROCEDURES
from builder.model.target import ARCH
from builder.sandbox.plans import ShimPlan
from builder.sandbox.scripts import Scripts, script_files
from builder.sandbox.toolchains import base
from builder.upstream.cache import Cache
from builder.upstream.debian import Debian

_TOOLS = {"cc1": "cc1", "cc1plus": "cc1plus", "lto1": "lto1", f"{ARCH.triplet}-as": "as"}


@dataclass(frozen=True)
class NativeTools:
    """A folder of cross compilers to mount at /native, and the shim variables that use it."""

    path: Path
    debs: tuple[Deb, ...]
    shim: dict[str, str]
    comparison: dict[str, Any]  # include paths and macros, in both modes


def shim_settings(lock: Lock) -> dict[str, str]:
    """The variables for shim.sh: the flags that it adds, whether or not it runs natively."""
    procedure, recipe = PROCEDURES[lock.procedure], lock.recipe
    compiler, linker = list(procedure.compiler_flags), list[str]()
    if lock.strip:
        compiler += procedure.stripped_compiler_flags
        linker += procedure.stripped_linker_flags
    return {
        "NATIVE": "",
        "C_FLAGS": " ".join([*compiler, *recipe.cflags]),
        "CXX_FLAGS": " ".join([*compiler, *recipe.cxxflags]),
        "LTO_FLAGS": " ".join(compiler),
        "LD_FLAGS": " ".join([*linker, *recipe.ldflags]),
    }


def prepare(lock: Lock, image: str, debian: Debian, scripts: Scripts, cache: Cache) -> NativeTools:
    """Fetch the cross compilers, and prove that they agree with those of `image`.

    `image` is the lock's build image without extras. Raises Unavailable if they cannot be used.
    """
    target = lock.target
    if not lock.strip:
        raise base.Unavailable("debug information is kept, and it describes the compiler")
    programs = base.fetch(debian, cache, target.suite, [f"g++-{target.gcc}-{ARCH.triplet}"], _TOOLS)
    guest = {deb.name: deb.version for deb in lock.debs}
    ours = {deb.name: deb.version for deb in programs.debs}
    for tool in (f"cpp-{target.gcc}", "binutils"):
        # Debian rebuilds cross compilers less often, so its own revisions may differ.
        emulated, cross = guest.get(tool), ours.get(f"{tool}-{ARCH.triplet}", "")
        if emulated and emulated.partition("-")[0] != cross.partition("-")[0]:
            raise base.Unavailable(f"the mirror's cross {tool} is {cross}, not {emulated}")

    path, launcher = programs.path, {"NATIVE": " ".join(programs.launcher)}

    def compare(root: Path) -> None:
        plan: ShimPlan = {"triplet": ARCH.triplet, "gcc": target.gcc, "shim": launcher}
        reply = scripts.run_trusted("compilers", target, image, plan, {base.MOUNT: path})
        (root / "result").write_text(json.dumps(reply.messages[0]))

    probe = cache.tree(f"probe-{key_of(path.name, image, target.python, script_files())}", compare)
    result = json.loads((probe / "result").read_text())
    if result["native"] != result["emulated"]:
        raise base.Unavailable(
            "the cross compiler's macros or include path differ from the target's"
        )
    return NativeTools(path, programs.debs, launcher | result["includes"], result)
