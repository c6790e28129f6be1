"""The settings of images/shims/gcc.sh, through which every compile and link passes."""

from builder.model.lock import Lock
from builder.model.procedure import PROCEDURES


def shim_settings(lock: Lock) -> dict[str, str]:
    """The variables for gcc.sh: the flags that it adds, whether or not it runs natively."""
    procedure, recipe = PROCEDURES[lock.procedure], lock.recipe
    compiler, linker = list(procedure.compiler_flags), list[str]()
    if lock.strip:
        compiler += procedure.stripped_compiler_flags
        linker += procedure.stripped_linker_flags
    return {
        "NATIVE": "",
        "NATIVE_FORTRAN": "",
        "NATIVE_LD": "",
        "FORTRAN_FLAGS": " ".join(compiler) if procedure.shims_fortran else "",
        "C_FLAGS": " ".join([*compiler, *recipe.cflags]),
        "CXX_FLAGS": " ".join([*compiler, *recipe.cxxflags]),
        "LTO_FLAGS": " ".join(compiler),
        "LD_FLAGS": " ".join([*linker, *recipe.ldflags]),
    }
