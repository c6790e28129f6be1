"""Puts the shims where a build will find them, with their settings beside them."""

from __future__ import annotations

import glob
import os
import re
import shlex
import shutil
from collections.abc import Sequence

from images import wire
from images.wire import ROOT

HERE = os.path.dirname(__file__)
_WITHOUT_FLAGS = """#!/bin/sh
for argument; do
    shift
    case $argument in {patterns}) ;; *) set -- "$@" "$argument" ;; esac
done
exec /usr/bin/{name} "$@"
"""


def script(path: str, text: str) -> None:
    with open(path, "w") as file:
        file.write(text)
    os.chmod(path, 0o755)


def install(args: wire.ShimArgs) -> None:
    # Under this suffix only the target's own GCC version finds them.
    suffix = f"{args['triplet']}/{args['gcc']}"
    directory = f"{ROOT}/cc/{suffix}"
    os.makedirs(directory)
    homes = [f"/usr/{lib}/gcc/{suffix}" for lib in ("libexec", "lib")]
    home = next((path for path in homes if os.path.exists(f"{path}/cc1")), "")
    settings = {**args["shim"], "GCC_DIR": home}
    lines = (f"{name}={shlex.quote(value)}\n" for name, value in settings.items())
    script(f"{directory}/settings", "".join(lines))
    for tool in ("cc1", "cc1plus", "f951", "lto1", "as", "ld"):
        os.symlink(f"{HERE}/gcc.sh", f"{directory}/{tool}")
    os.environ["COMPILER_PATH"] = f"{ROOT}/cc"
    os.mkdir(f"{ROOT}/cores")
    # The rest of what a native driver looks for.
    os.mkdir(f"{ROOT}/driver")
    os.symlink("/.native/gcc/libexec/collect2", f"{ROOT}/driver/collect2")
    for name in ("liblto_plugin.so", "lto-wrapper"):
        os.symlink(f"{home}/{name}", f"{ROOT}/driver/{name}")
    name_the_machine(args["triplet"])
    # ninja has no variable for its job count, and would take every core of the host.
    if ninja := shutil.which("ninja"):
        script(f"{ROOT}/bin/ninja", f'#!/bin/sh\nexec {ninja} -j"${{BUILD_JOBS:-1}}" "$@"\n')


def name_the_machine(triplet: str) -> None:
    """Set the variables in which make and bash say what they were compiled for."""
    processor, _, system = triplet.partition("-")
    os.environ["MAKE_HOST"] = machine = f"{processor}-unknown-{system}"
    # These must not be exported: makefiles have `OSTYPE ?= $(shell uname)`.
    script(f"{ROOT}/bash-env", f"HOSTTYPE={processor} OSTYPE={system} MACHTYPE={machine}\n")
    os.environ.setdefault("BASH_ENV", f"{ROOT}/bash-env")


def last_missing_header() -> str | None:
    """Name the header for lack of which the latest compile failed, if it did."""
    for path in glob.glob(f"{ROOT}/cc/*/*/last-messages"):
        with open(path, errors="replace") as file:
            if match := re.search(r"fatal error: (\S+): No such file", file.read()):
                return match[1]
    return None


def drop_flags(patterns: Sequence[str], triplet: str) -> None:
    """Keep some flags from GCC's driver, which would refuse them before it reached gcc.sh."""
    for name in ("cc", "c++", "gcc", "g++", f"{triplet}-gcc", f"{triplet}-g++"):
        text = _WITHOUT_FLAGS.format(patterns=" | ".join(patterns), name=name)
        script(f"{ROOT}/bin/{name}", text)


def install_cross_rust(triple: str) -> None:
    directory = f"{ROOT}/cross-rust"
    os.makedirs(directory)
    script(f"{directory}/settings", f"TRIPLE={triple}\n")
    for path in ("bin/cargo", "bin/rustc", "cross-rust/host-cc", "cross-rust/rustc-for-cargo"):
        os.symlink(f"{HERE}/rust.sh", f"{ROOT}/{path}")


def reinstall(args: wire.ShimArgs, **settings: str) -> None:
    """Start afresh with some settings changed, as the probes do."""
    shutil.rmtree(ROOT, ignore_errors=True)
    os.makedirs(f"{ROOT}/bin")
    install({**args, "shim": {**args["shim"], **settings}})
