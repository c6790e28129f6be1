"""Links a library and a program with the emulated linker and the native one, and hashes them."""

from __future__ import annotations

import hashlib
import os
import subprocess

import shims
import wire

TYPE_CHECKING = False  # builder is not installed in the container
if TYPE_CHECKING:
    from builder.sandbox.plans import ShimPlan

SOURCE = """
double cos(double);
static const char *names[] = {"first", "the first", "second"};
__thread int calls;
double wave(double x) { return cos(x) * calls++; }
int main(int count, char **words) { return *names[count] + wave(count); }
"""


def linked(plan: ShimPlan, **settings: str) -> list[str]:
    shims.reinstall({**plan, "shim": {**plan["shim"], **settings}})
    digests = []
    for flags in (["-shared"], ["-Wl,--no-as-needed", "-lstdc++"]):
        subprocess.run(["gcc", "probe.o", *flags, "-lm", "-o", "linked"], check=True)
        with open("linked", "rb") as file:
            digests.append(hashlib.sha256(file.read()).hexdigest())
    return digests


if __name__ == "__main__":
    plan = wire.plan()
    os.chdir("/tmp")
    compiler = ["gcc", "-xc", "-fPIC", "-c", "-", "-o", "probe.o"]
    subprocess.run(compiler, input=SOURCE.encode(), check=True)
    wire.send(emulated=linked(plan, NATIVE_LD=""), native=linked(plan))
