"""Debian's cross compilers, standing in for the emulated ones where they are known to agree."""

import json
import posixpath
import re
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from builder import files
from builder.config import Settings
from builder.model import Deb, Lock
from builder.sandbox import debs, host
from builder.sandbox.scripts import Scripts, kit_files
from builder.targets import TRIPLET
from builder.upstream.cache import in_parallel
from builder.upstream.debian import Archive

_TOOLS = {"cc1": "cc1", "cc1plus": "cc1plus", "lto1": "lto1", f"{TRIPLET}-as": "as"}
_LOADERS = {"amd64": "ld-linux-x86-64.so.2", "arm64": "ld-linux-aarch64.so.1"}


class Unavailable(Exception):
    """Why this build runs emulated."""


@dataclass(frozen=True)
class NativeTools:
    path: Path
    debs: tuple[Deb, ...]
    shim: dict[str, str]
    comparison: dict[str, Any]  # include paths and macros, in both modes


def shim_settings(lock: Lock) -> dict[str, str]:
    """The flags that the shims add. Debug information would only be stripped again."""
    common = ["-fno-ident", *(["-g0"] if lock.strip else [])]
    recipe = lock.recipe
    return {
        "NATIVE": "",
        "C_FLAGS": " ".join([*common, *recipe.cflags]),
        "CXX_FLAGS": " ".join([*common, *recipe.cxxflags]),
        "LTO_FLAGS": " ".join(common),
        # The build id would hash debug information that is then stripped.
        "LD_FLAGS": " ".join([*(["--build-id=none"] if lock.strip else []), *recipe.ldflags]),
    }


def prepare(settings: Settings, scripts: Scripts, lock: Lock, image: str) -> NativeTools:
    """`image` is the lock's plain build image, without extra packages."""
    arch, target = host.debian_arch(), lock.target
    if arch is None:
        raise Unavailable("this host has no use for cross compilers, or Debian has none for it")
    if not lock.strip:
        raise Unavailable("debug information is kept, and it describes the compiler")
    archive = Archive(settings, scripts.cache, target.suite, arch)
    closure = archive.resolve([f"g++-{target.gcc}-{TRIPLET}"])
    packages = tuple(deb for deb in closure if deb.path.endswith(f"_{arch}.deb"))
    guest = {deb.name: deb.version for deb in lock.debs}
    ours = {deb.name: deb.version for deb in packages}
    for tool in (f"cpp-{target.gcc}", "binutils"):
        # Debian rebuilds cross compilers less often, so its own revisions may differ.
        emulated, cross = guest.get(tool), ours.get(f"{tool}-{TRIPLET}", "")
        if emulated and emulated.partition("-")[0] != cross.partition("-")[0]:
            raise Unavailable(f"the mirror's cross {tool} is {cross}, not {emulated}")

    def unpack(root: Path) -> None:
        in_parallel(lambda deb: _take_tools(archive.download(deb), root), packages)

    key = files.key_of([deb.sha256 for deb in packages])
    path = scripts.cache.tree(f"native-{key}", unpack)
    launcher = {"NATIVE": f"/native/{_LOADERS[arch]} --library-path /native"}

    def compare(root: Path) -> None:
        plan = {"gcc": target.gcc, "shim": launcher}
        reply = scripts.run_trusted("compilers", target, image, plan, {"/native": path})
        (root / "result").write_text(json.dumps(reply.messages[0]))

    probe = scripts.cache.tree(f"probe-{files.key_of(key, image, kit_files())}", compare)
    result = json.loads((probe / "result").read_text())
    if result["native"] != result["emulated"]:
        raise Unavailable("the cross compiler's macros or include path differ from the target's")
    return NativeTools(path, packages, launcher | result["includes"], result)


def _take_tools(deb: Path, root: Path) -> None:
    """Flatten the programs and their libraries into one directory."""
    with debs.contents(deb) as archive:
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
