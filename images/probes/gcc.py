"""Does the same work through gcc.sh with an emulated tool and with the native one."""

from __future__ import annotations

import hashlib
import subprocess
from pathlib import Path

from images import wire
from images.shims import install as shims

C_SOURCE = """
double cos(double);
static const char *names[] = {"first", "the first", "second"};
__thread int calls;
double wave(double x) { return cos(x) * calls++; }
int main(int count, char **words) { return *names[count] + wave(count); }
"""
FORTRAN_SOURCE = """
function norm(x, n)
    use iso_c_binding
    use ieee_arithmetic
    integer(c_long) :: n
    real(c_double) :: x(n), norm
    norm = sqrt(sum(x * x)) + exp(1.5d0) * __SIZEOF_POINTER__
    if (ieee_is_nan(norm)) print *, "not a number"
end function
"""


def preprocessors() -> dict[str, dict[str, list[str]]]:
    """Report the include paths and the predefined macros of C and of C++."""
    found = {}
    for name, language in (("C_INCLUDES", "c"), ("CXX_INCLUDES", "c++")):
        command = ["gcc", "-x", language, "-O2", "-E", "-dM", "-v", "/dev/null"]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
        search = result.stderr.partition("<...> search starts here:\n")[2].partition("End of")[0]
        found[name] = {"paths": search.split(), "macros": sorted(result.stdout.splitlines())}
    return found


def fortran_assembly() -> str:
    Path("probe.F90").write_text(FORTRAN_SOURCE)
    return subprocess.check_output(["gcc", "-O3", "-fPIC", "-S", "probe.F90", "-o", "-"], text=True)


def linked_hashes() -> list[str]:
    """Link a library and a program."""
    digests = []
    for flags in (["-shared"], ["-Wl,--no-as-needed", "-lstdc++"]):
        subprocess.run(["gcc", "probe.o", *flags, "-lm", "-o", "linked"], check=True)
        digests.append(hashlib.sha256(Path("linked").read_bytes()).hexdigest())
    return digests


def main(args: wire.ShimArgs) -> None:
    if "NATIVE" in args["shim"]:
        shims.reinstall(args, NATIVE="")
        emulated = preprocessors()
        includes = {
            name: " ".join(f"-idirafter {path}" for path in found["paths"])
            for name, found in emulated.items()
        }
        shims.reinstall(args, **includes)
        return wire.send("Comparison", emulated=emulated, native=preprocessors(), shim=includes)
    if "NATIVE_LD" in args["shim"]:
        compiler = ["gcc", "-xc", "-fPIC", "-c", "-", "-o", "probe.o"]
        subprocess.run(compiler, input=C_SOURCE.encode(), check=True)
    work = linked_hashes if "NATIVE_LD" in args["shim"] else fortran_assembly
    shims.reinstall(args, NATIVE_LD="", NATIVE_FORTRAN="")
    before = work()
    shims.reinstall(args)
    wire.send("Comparison", emulated=before, native=work())
