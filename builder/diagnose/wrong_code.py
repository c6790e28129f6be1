"""Refuses a wheel for faults of its machine code that no import would show."""

import posixpath
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from builder.diagnose.headers import Headers
from builder.diagnose.old_c import ALLOCATOR
from builder.diagnose.reference import Library
from builder.errors import Refusal
from builder.model import Cause, Lock
from builder.model.recipe import BOUNDS_FLAGS, MIXED_POINTERS, POINTERS_AS_INTS
from builder.resolve.sdist import Sdist
from builder.sandbox.toolchains.rust import time_variables
from builder.wheels.symbols import Symbols, binaries_in

TIME_64 = "time64"  # in a recipe's `without`
# With a 64-bit time_t, glibc's headers give each of these another name.
_OLD_TIME = re.compile(
    r"(c|diff|gm|local|mk)?time(_r)?|timegm|[gs]ettimeofday|[gs]etitimer|getrusage"
    r"|clock_(gettime|settime|getres|nanosleep)|nanosleep|p?select|ppoll|[fl]?utime(s|ns|nsat)?"
    r"|timer(fd)?_[gs]ettime|(pthread_cond|sem)_timedwait|[fl]?stat(64)?"
)
# A pointer to one type, given for a pointer to another. The second form is GCC's note.
_TWO_TYPES = re.compile(
    r"warning: (?:assignment to|initialization of|returning) (.{1,400}) from (?:incompatible "
    r"pointer type|a function with incompatible return type) (.{1,400})"
    r"|note: expected ([^*\n]{1,200}\*.{0,200}) but argument is of type ([^*\n]{1,200}\*.{0,200})"
)
# NULL, which is a `void *`, loses nothing.
_POINTER_AS_INT = re.compile(
    r"(?:(?:assignment to|initialization of) .(?:unsigned )?int. from|returning) .(?!void \*)"
    r"[^*\n]{1,200}\*.(?: from a function with return type .(?:unsigned )?int.)? makes integer"
)
# As clues.py repeats it, for C++ alone. The optimiser may know neither the line nor the file.
_OUT_OF_BOUNDS = re.compile(
    r"cc1plus said: (([^:\n]+)(?::\d+)*: warning: .*\[-W(?:array-bounds|free-nonheap-object))"
)
_WIDE = {32: r"\blong long\b|\bdouble\b", 64: r"\blong(?: long)?\b|\bdouble\b"}  # by word size


def refuse_wrong_code(wheel: Path, lock: Lock, sdist: Sdist, headers: Headers) -> None:
    """Raise Refusal if what the build compiled would get the time wrong."""
    target = lock.target
    if not target.has_widened_time or lock.recipe.does_without(TIME_64):
        return
    given = {posixpath.basename(path) for path in sdist.paths}
    for path, symbols in binaries_in(wheel):
        if posixpath.basename(path) in given or symbols.is_go:
            continue
        for problem in _time_problems(symbols, lock, headers):
            raise Refusal(
                Cause.WRONG_WHEEL,
                f"{path} {problem}, and {target.name} has 64-bit time.",
                "Build it for bookworm, or patch it. If it keeps such times to itself and need "
                f'not work after 2038, put `without = ["{TIME_64}"]` in a recipe.',
                subject=TIME_64,
            )


def _time_problems(symbols: Symbols, lock: Lock, headers: Headers) -> Iterator[str]:
    if not lock.recipe.rust:
        old = sorted(filter(_OLD_TIME.fullmatch, symbols.imports))
        if old:
            yield f"calls the 32-bit {', '.join(old[:5])}"
    # Rust declares glibc's functions for itself, in the same width as their types.
    elif _has_old_rust_time(lock):
        links_any = not all(Library(name).comes_with_compilers for name in symbols.needed)
        if links_any and (packages := headers.passing_time(lock)):
            yield f"has Rust's 32-bit time_t, which it could pass to {packages[0]}"


def _has_old_rust_time(lock: Lock) -> bool:
    """Whether the libc crate has a 32-bit time_t: by a repair, or for want of the other."""
    patches = (re.match(r"0\.2\.(\d+)", one.version) for one in lock.crates if one.name == "libc")
    is_old = any(match and int(match[1]) < 173 for match in patches)
    return is_old or time_variables(32).items() <= lock.environment.items()


def refuse_mixed_pointers(log: Iterable[str], lock: Lock) -> None:
    """Raise Refusal if a repair has let 32 bits pass for 64."""
    flags, bits = lock.recipe.cflags, lock.target.architecture.elf_class
    mixes_types = MIXED_POINTERS in flags
    cuts_pointers = POINTERS_AS_INTS in flags and bits == 64
    for block in log if mixes_types or cuts_pointers else ():
        for match in _TWO_TYPES.finditer(block) if mixes_types else ():
            wanted, given = (re.findall(_WIDE[bits], one) for one in match.groups() if one)
            if len(wanted) != len(given):
                raise _refusal(f"mixes pointers to types of different sizes: {_quote(match)}")
        if cuts_pointers and (cut := _POINTER_AS_INT.search(block)):
            raise _refusal(f"keeps a pointer in 32 bits: {_quote(cut)}")


def refuse_overruns(log: Iterable[str], lock: Lock) -> None:
    """Raise Refusal if the repair for the allocator's false alarms has let another through."""
    for block in log if BOUNDS_FLAGS.issubset(lock.recipe.cxxflags) else ():
        for match in _OUT_OF_BOUNDS.finditer(block):
            if not match[2].endswith(ALLOCATOR):
                raise _refusal(f"may overrun its memory: {match[1][:300]}")


def _quote(match: re.Match[str]) -> str:
    """Quote part of a warning, or of its note, after the file and line that it is about."""
    before = match.string[: match.end()].rpartition(": warning: ")[0]
    return " ".join([*before[-200:].split()[-1:], match[0][:300]])


def _refusal(problem: str) -> Refusal:
    remedy = "Use a newer release, or patch it with a recipe."
    return Refusal(Cause.COMPILE_ERROR, f"On this target, its C {problem}", remedy)
