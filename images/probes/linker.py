"""Links a library and a program with the emulated linker and the native one, and hashes them."""

from __future__ import annotations

import hashlib
import os
import subprocess

from images import wire
from images.shims import install as shims

TYPE_CHECKING = False  # builder is not installed in the container
if TYPE_CHECKING:
    from builder.sandbox.script_args import ShimArgs

SOURCE = """
double cos(double);
static const char *names[] = {"first", "the first", "second"};
__thread int calls;
double wave(double x) { return cos(x) * calls++; }
int main(int count, char **words) { return *names[count] + wave(count); }
"""


def linked(args: ShimArgs, **settings: str) -> list[str]:
    shims.reinstall(args, **settings)
    digests = []
    for flags in (["-shared"], ["-Wl,--no-as-needed", "-lstdc++"]):
        subprocess.run(["gcc", "probe.o", *flags, "-lm", "-o", "linked"], check=True)
        with open("linked", "rb") as file:
            digests.append(hashlib.sha256(file.read()).hexdigest())
    return digests


def main(args: ShimArgs) -> None:
    os.chdir("/tmp")
    compiler = ["gcc", "-xc", "-fPIC", "-c", "-", "-o", "probe.o"]
    subprocess.run(compiler, input=SOURCE.encode(), check=True)
    wire.send("comparison", emulated=linked(args, NATIVE_LD=""), native=linked(args))
