"""The ladder of acceleration: how much of a build runs natively, and when that steps down."""

from enum import IntEnum, StrEnum


class Acceleration(IntEnum):
    """Each rung has all that those below it have."""

    NONE = 0
    COMPILERS = 1  # of C and C++
    TOOLS = 2  # the linker, Fortran, Rust, the shell, make, ninja and CMake
    CHILD_PYTHONS = 3  # each Python that the build backend starts
    FULL = 4  # the backend's own Python


class Suspect(StrEnum):
    """The native tools that may have caused a failure."""

    PYTHON = "python"
    TOOLS = "tools"  # any but the compilers
    COMPILERS = "compilers"


_RUNGS_WITHOUT = {
    Suspect.PYTHON: (Acceleration.CHILD_PYTHONS, Acceleration.TOOLS),
    Suspect.TOOLS: (Acceleration.COMPILERS,),
    Suspect.COMPILERS: (Acceleration.NONE,),
}


def step_down(used: Acceleration, suspect: Suspect) -> Acceleration:
    """Find the next rung that may avoid a failure. If the suspect did not run, that is `used`."""
    return next((rung for rung in _RUNGS_WITHOUT[suspect] if rung < used), used)
