"""Debian's cross compilers, standing in for the emulated ones where they are known to agree."""

import json
import posixpath
import re
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from builder.keys import key_of
from builder.model.inputs import Deb
from builder.model.lock import Lock
from builder.model.procedure import PROCEDURES
from builder.model.target import ARCH
from builder.sandbox import debs, host
from builder.sandbox.plans import ShimPlan
from builder.sandbox.scripts import Scripts, script_files
from builder.threads import in_parallel
from builder.upstream.cache import Cache
from builder.upstream.debian import Debian

_TOOLS = {"cc1": "cc1", "cc1plus": "cc1plus", "lto1": "lto1", f"{ARCH.triplet}-as": "as"}
_LOADERS = {"amd64": "ld-linux-x86-64.so.2", "arm64": "ld-linux-aarch64.so.1"}


class Unavailable(Exception):
    """Why this build runs emulated."""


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
    arch, target = host.debian_arch(), lock.target
    if arch is None:
        raise Unavailable("this host has no use for cross compilers, or Debian has none for it")
    if not lock.strip:
        raise Unavailable("debug information is kept, and it describes the compiler")
    archive = debian.archive(target.suite, arch)
    needed = archive.resolve([f"g++-{target.gcc}-{ARCH.triplet}"])
    packages = tuple(deb for deb in needed if deb.path.endswith(f"_{arch}.deb"))
    guest = {deb.name: deb.version for deb in lock.debs}
    ours = {deb.name: deb.version for deb in packages}
    for tool in (f"cpp-{target.gcc}", "binutils"):
        # Debian rebuilds cross compilers less often, so its own revisions may differ.
        emulated, cross = guest.get(tool), ours.get(f"{tool}-{ARCH.triplet}", "")
        if emulated and emulated.partition("-")[0] != cross.partition("-")[0]:
            raise Unavailable(f"the mirror's cross {tool} is {cross}, not {emulated}")

    def unpack(root: Path) -> None:
        in_parallel(lambda deb: _take_tools(archive.download(deb), root), packages)

    key = key_of([deb.sha256 for deb in packages])
    path = cache.tree(f"native-{key}", unpack)
    launcher = {"NATIVE": f"/native/{_LOADERS[arch]} --library-path /native"}

    def compare(root: Path) -> None:
        plan: ShimPlan = {"triplet": ARCH.triplet, "gcc": target.gcc, "shim": launcher}
        reply = scripts.run_trusted("compilers", target, image, plan, {"/native": path})
        (root / "result").write_text(json.dumps(reply.messages[0]))

    probe = cache.tree(f"probe-{key_of(key, image, target.python, script_files())}", compare)
    result = json.loads((probe / "result").read_text())
    if result["native"] != result["emulated"]:
        raise Unavailable("the cross compiler's macros or include path differ from the target's")
    return NativeTools(path, packages, launcher | result["includes"], result)


def _take_tools(deb: Path, root: Path) -> None:
    """Flatten the programs and their libraries into one directory."""
    with debs.payload(deb) as archive:
        for member in archive:
            folder, name = posixpath.split(member.name)
            library = folder.endswith("-linux-gnu") and re.search(r"\.so(\.|$)", name)
            if name not in _TOOLS and not library:
                continue
            path = root / _TOOLS.get(name, name)
            if member.issym() and "/" not in member.linkname:
                path.symlink_to(member.linkname)
            elif member.isreg() and (data := archive.extractfile(member)):
                with path.open("xb") as file:
                    shutil.copyfileobj(data, file)
                path.chmod(0o755)
