"""Reads from a build's output how far it has come."""

import re

BUILDING = "building: "  # opens each text that is made here
_LINE_START = 200  # bytes; each of the counts stands at the start of its line
_COUNT = re.compile(
    rb"""^[ ]*(?:
        \[[ ]*(?P<done>\d{1,6})/(?P<total>\d{1,6})\][ ](?P<cython>Cythonizing)?  # ninja, Cython
      | \[[ ]*(?P<percent>\d{1,3})%\][ ]                                         # CMake's make
      | (?P<crate>Compiling[ ][\w-]+[ ]v\d)                                      # cargo
      | (?P<file>\S*(?:gcc|g\+\+|cc|c\+\+)[ ]+-)                                 # any other
    )""",
    re.VERBOSE,
)


class StepCounter:
    """Follows one build's output. Only numbers are taken from it."""

    def __init__(self) -> None:
        self._unfinished = b""
        self._crates = self._commands = 0
        self._has_total = False

    def read(self, chunk: bytes) -> str | None:
        """Take more output, and describe the last step in it, if there is one."""
        *lines, unfinished = (self._unfinished + chunk).split(b"\n")
        self._unfinished = unfinished[:_LINE_START]
        step = None
        for line in lines:
            if match := _COUNT.match(line[:_LINE_START]):
                step = self._describe(match) or step
        return step and BUILDING + step

    def _describe(self, match: re.Match[bytes]) -> str | None:
        if match["cython"]:
            return f"Cython file {int(match['done'])} of {int(match['total'])}"
        if match["total"]:
            self._has_total = True
            return f"step {int(match['done'])} of {int(match['total'])}"
        if match["percent"]:
            self._has_total = True
            return f"{int(match['percent'])}%"
        if match["crate"]:
            self._crates += 1
            return f"crate {self._crates}"
        self._commands += 1
        return None if self._has_total else f"compiler run {self._commands}"
