"""The numbered build procedures: what builder itself does that shapes a wheel's bytes.

A lock names its procedure, and `verify` follows that one. To change the bytes of any wheel, add
an entry here with a field for the difference, and have the code or the script in images/ ask
that field. A released entry never changes; `make compatibility` holds that.
"""

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Procedure:
    compiler_flags: tuple[str, ...]
    # Only where debug information is stripped:
    stripped_compiler_flags: tuple[str, ...]
    stripped_linker_flags: tuple[str, ...]
    # The compiler flags go to Fortran too. Without them its output names the compiler's build.
    shims_fortran: bool = False
    # `cythonize` starts each file from the same state, so that they can be translated together.
    cython_apart: bool = False
    # A wheel that holds machine code is tagged for the platform, whatever its backend says.
    tags_machine_code: bool = False
    # The backend is not asked for the wheel's metadata ahead of the wheel.
    skips_metadata_hook: bool = False
    # The offsets in Cython's code for profiling do not depend on addresses in memory.
    settles_cython_offsets: bool = False
    # /proc/cpuinfo and -march=native describe the architecture's baseline, whatever the host is.
    builds_on_baseline: bool = False


_FIRST = Procedure(
    compiler_flags=("-fno-ident",),
    stripped_compiler_flags=("-g0",),
    # The build id would hash the debug information.
    stripped_linker_flags=("--build-id=none",),
)
_SECOND = replace(_FIRST, shims_fortran=True, cython_apart=True)
_THIRD = replace(
    _SECOND,
    tags_machine_code=True,
    skips_metadata_hook=True,
    settles_cython_offsets=True,
    builds_on_baseline=True,
)
PROCEDURES = {1: _FIRST, 2: _SECOND, 3: _THIRD}
CURRENT_PROCEDURE = max(PROCEDURES)
