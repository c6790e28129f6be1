"""The ladder of acceleration: how much of a build runs natively, and when that steps down."""

from enum import IntEnum, StrEnum


class Acceleration(IntEnum):
    """Each rung has all that those below it have."""

    NONE = 0
    COMPILERS = 1  # of C and C++
    FULL = 2  # every other native tool


class Suspect(StrEnum):
    """The native tools that may have caused a failure."""

    TOOLS = "tools"  # any but the compilers
    COMPILERS = "compilers"


def step_down(used: Acceleration, suspect: Suspect) -> Acceleration:
    """Find the highest rung without the suspect. If that did not run, it is `used`."""
    return min(used, Acceleration.COMPILERS if suspect == Suspect.TOOLS else Acceleration.NONE)
