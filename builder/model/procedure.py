"""The numbered build procedures: what builder itself does that shapes a wheel's bytes.

A lock names its procedure, and `verify` follows that one. To change the bytes of any wheel, add
an entry here with a field for the difference, and have the code or the script in images/ ask
that field. A released entry never changes; `make compatibility` holds that.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Procedure:
    compiler_flags: tuple[str, ...]
    # Only where debug information is stripped:
    stripped_compiler_flags: tuple[str, ...]
    stripped_linker_flags: tuple[str, ...]


PROCEDURES = {
    1: Procedure(
        compiler_flags=("-fno-ident",),
        stripped_compiler_flags=("-g0",),
        # The build id would hash the debug information.
        stripped_linker_flags=("--build-id=none",),
    ),
}
CURRENT_PROCEDURE = max(PROCEDURES)
