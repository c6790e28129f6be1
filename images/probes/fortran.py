"""Compiles some Fortran with the emulated compiler and the native one, and reports the assembly."""

from __future__ import annotations

import subprocess

from images import wire
from images.shims import install as shims

TYPE_CHECKING = False  # builder is not installed in the container
if TYPE_CHECKING:
    from builder.sandbox.script_args import ShimArgs

SOURCE = """
function norm(x, n)
    use iso_c_binding
    use ieee_arithmetic
    integer(c_long) :: n
    real(c_double) :: x(n), norm
    norm = sqrt(sum(x * x)) + exp(1.5d0) * __SIZEOF_POINTER__
    if (ieee_is_nan(norm)) print *, "not a number"
end function
"""


def assembly(args: ShimArgs, **settings: str) -> str:
    shims.reinstall(args, **settings)
    command = ["gcc", "-O3", "-fPIC", "-S", "/tmp/probe.F90", "-o", "-"]
    return subprocess.check_output(command, text=True)


def main(args: ShimArgs) -> None:
    with open("/tmp/probe.F90", "w") as file:
        file.write(SOURCE)
    wire.send("comparison", emulated=assembly(args, NATIVE_FORTRAN=""), native=assembly(args))
