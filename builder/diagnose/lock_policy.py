"""Finds C++ that would go wrong on 32-bit Raspberry Pi OS, which lays out shared_ptr another way.

That system is Debian rebuilt for ARMv6, so its libraries guard a reference count with a mutex
where Debian's use atomics. Code that keeps such pointers to itself works on both.
"""

import re
from dataclasses import dataclass
from pathlib import Path

from builder.diagnose.headers import Headers
from builder.diagnose.reference import Library
from builder.errors import Refusal
from builder.model import Cause, Lock, Recipe, Repair
from builder.model.recipe import STATIC_CXX
from builder.wheels.symbols import Symbols, binaries_in

RASPBERRY_PI_OS = "raspberry-pi-os"  # in a recipe's `without`
_MUTEX_POLICY = "_Lock_policyE1"
# What of libstdc++ has the policy in its name, or shares a count with its caller.
_SHARED_WITH_RUNTIME = re.compile(
    r"_ZNK?St.*(_Lock_policyE|directory_iterator|_Make_ready|St10shared_ptr|tzdb_list)"
)
# The first name in a symbol of C++: its namespace, class or function. The standard's is "St".
_FIRST_NAME = re.compile(r"_Z(?:T[VIS])?N?K?(5boost)?(\d{1,3})(.+)")

LINK_RUNTIME = Repair(
    description="link libstdc++ statically, for Raspberry Pi OS",
    recipe=Recipe(ldflags=(STATIC_CXX,)),
)


@dataclass(frozen=True)
class Sharing:
    """With whom the code in a wheel shares pointers."""

    with_runtime: tuple[str, ...] = ()  # the members that share them with libstdc++
    with_packages: tuple[str, ...] = ()


def sharing_of(wheel: Path, lock: Lock, headers: Headers) -> Sharing:
    """Look at a wheel, unless its target has no rival policy or its recipe accepts the risk."""
    has_rival = lock.target.architecture.has_rival_lock_policy
    if not has_rival or lock.recipe.does_without(RASPBERRY_PI_OS):
        return Sharing()
    binaries = dict(binaries_in(wheel))
    own = {name for one in binaries.values() for name in one.exports}
    linking = (one for one in binaries.values() if _links_libraries(one))
    names = {first_name(symbol) for one in linking for symbol in one.imports - own} - {""}
    return Sharing(
        tuple(path for path, one in binaries.items() if shares_with_runtime(one)),
        tuple(headers.passing_shared_pointers(names, lock) if names else ()),
    )


def shares_with_runtime(symbols: Symbols) -> bool:
    return any(map(_SHARED_WITH_RUNTIME.match, symbols.imports))


def first_name(symbol: str) -> str:
    """Give YAML for the symbol of YAML::Load, and nothing for C or the standard library.

    Boost is many libraries in one namespace, so it gives such as boost/regex.
    """
    match = _FIRST_NAME.match(symbol)
    name = ("boost/" if match[1] else "") + match[3][: int(match[2])] if match else ""
    return "" if name.startswith("__") else name


def _links_libraries(symbols: Symbols) -> bool:
    return not all(Library(name).comes_with_compilers for name in symbols.needed)


def refuse_mixed_policies(bundled: Path) -> None:
    """Raise Refusal if a library that a wheel carries has not the policy of Debian's compiler."""
    for path, symbols in binaries_in(bundled):
        if any(_MUTEX_POLICY in name for name in symbols.exports | symbols.imports):
            raise Refusal(
                Cause.WRONG_WHEEL,
                f"{path} was built for ARMv6's shared_ptr, which Debian's compiler cannot share.",
                "Use Debian's own build of that library, or a 64-bit target.",
            )
