"""Repairs for code that this compiler rejects and an older one took. None may make wrong code.

An undeclared function is declared, since the compiler's guess at it is often wrong here: it would
call the `gettimeofday` that fills a 32-bit struct, or pass an `int` for a `long long`.
"""

import posixpath
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from builder.diagnose.headers import Headers
from builder.diagnose.rules import Finding
from builder.model import Lock, Recipe, Repair
from builder.model.recipe import BOUNDS_FLAGS
from builder.resolve.sdist import Sdist

# What Python 3.13 no longer declares, and what each was another name for.
_PYTHONS_OWN = {
    "PyEval_CallFunction": "PyEval_CallFunction=PyObject_CallFunction",
    "PyEval_CallMethod": "PyEval_CallMethod=PyObject_CallMethod",
    "PyEval_CallObject": "PyEval_CallObject=PyObject_CallObject",
    "PyEval_ThreadsInitialized": "PyEval_ThreadsInitialized()=1",
}
# Any other warning may tell of code that is right on x86-64 and wrong here, so it stays an error.
# wrong_code.py looks at what incompatible-pointer-types has let through.
_HARMLESS = re.compile(
    "(declaration|deprecated|discarded|ignored|missing|old-style|unused)(-.*)?"
    "|(array|vla)-parameter|attributes|cast-function-type|comment|cpp|enum-int-mismatch"
    "|format-security|implicit-(fallthrough|int)|incompatible-pointer-types|int-conversion"
    "|maybe-uninitialized|misleading-indentation|parentheses|pedantic|pointer-sign"
    "|redundant-decls|register|reorder|return-mismatch|shadow|strict-prototypes"
    "|stringop-truncation|unknown-pragmas|write-strings"
)
_ONLY_FOR_C = re.compile(
    "declaration-.*|discarded-qualifiers|implicit-int|in.*-pointer-types|int-conversion"
    "|pointer-sign|return-mismatch|strict-prototypes"
)
# GCC's optimiser gives false alarms in C++'s allocator. That handles only whole objects, so a true
# one there would be true on x86-64 too. wrong_code.py refuses the same warnings anywhere else.
ALLOCATOR = "/new_allocator.h"
_PLACE = re.compile(r"(\S+?):\d+:\d+: error: ")
# The types that mean the same in every file: C's own, and pointers.
_BUILT_IN = rb"const|static|(?:un)?signed|void|char|short|int|long|float|double|size_t|u?int\d+_t"
_TYPE = rb"(?:(?:%s)\b\s*)+|[\w ]+\*[\s*]*" % _BUILT_IN
_PARAMETER = re.compile(rb"\s*(?:(?:%s)\w*)?\s*" % _TYPE)


def as_warnings(findings: Sequence[Finding]) -> Iterator[Repair]:
    """Turn errors that are only warnings back into those, where the log still shows them."""
    for_c, for_cxx = set(), set()
    for finding in findings:
        warning, path = finding.subject or "", _file_of(finding)
        if finding.rule.id == "warning-as-error" and _HARMLESS.fullmatch(warning):
            if path.endswith((".c", ".h")):
                for_c.add(f"-Wno-error={warning}")
            if not (path.endswith(".c") or _ONLY_FOR_C.fullmatch(warning)):
                for_cxx.add(f"-Wno-error={warning}")
        elif path.endswith(ALLOCATOR) and f"-Wno-error={warning}" in BOUNDS_FLAGS:
            for_cxx |= BOUNDS_FLAGS
    if for_c or for_cxx:
        recipe = Recipe(cflags=tuple(sorted(for_c)), cxxflags=tuple(sorted(for_cxx)))
        yield Repair(description=f"compile with {' '.join(sorted(for_c | for_cxx))}", recipe=recipe)


@dataclass(frozen=True)
class Declarer:
    sdist: Sdist
    headers: Headers

    def repairs(self, findings: Sequence[Finding], lock: Lock) -> Iterator[Repair]:
        """Declare all the functions that a log shows to be undeclared, where that is safe."""
        recipe, names = lock.recipe, list[str]()
        for finding in findings:
            if finding.rule.id == "undeclared-function":
                changed = (recipe.merge(way) for way in self._ways(finding, lock))
                if new := next((one for one in changed if one != recipe), None):
                    recipe, names = new, [*names, finding.subject or ""]
        if names:
            flags = recipe.cflags[len(lock.recipe.cflags) :]
            change = Recipe(cflags=flags, before_build=recipe.before_build)
            yield Repair(description=f"declare {', '.join(sorted(names))}", recipe=change)

    def _ways(self, finding: Finding, lock: Lock) -> Iterator[Recipe]:
        function = finding.subject or ""
        if function in _PYTHONS_OWN:
            yield Recipe(cflags=(f"-D{_PYTHONS_OWN[function]}",))
            return
        call = re.compile(rb"\b%s\s*\(" % function.encode())
        sources = self.sdist.read(lambda path: path.endswith((".c", ".h")))
        users = {path: text for path, text in sources if call.search(text)}
        # The compiler may have run in another folder.
        ending = re.sub(r"^/(\.\./)*", "/", f"/{posixpath.normpath(_file_of(finding))}")
        failed = [
            path for path in users if f"/{path}".endswith(ending) or ending.endswith(f"/{path}")
        ]
        if not failed:
            return
        # Another file's namesake of a library's function is a stand-in for systems that lack it.
        is_own = any(_prototypes(function, users[path]) for path in failed)
        if not is_own and (header := self.headers.declaring(function, lock)):
            line = f"#include <{header}>"
            # Other files are likely to have the same fault, and each would cost an attempt.
            paths = [path for path in users if path in failed or path.endswith(".c")]
            paths = [path for path in paths if not _prototypes(function, users[path])]
            if paths := [path for path in paths if line.encode() not in users[path]]:
                yield _insert(line, {path: _includes(users[path])[0] for path in paths})
            yield _insert("#define _GNU_SOURCE 1", dict.fromkeys(failed, 0))
            return
        found = {one for text in users.values() for one in _prototypes(function, text)}
        if len(found) == 1 and (prototype := found.pop()):
            before_call = {path: call.split(users[path])[0] for path in failed}
            places = {path: _includes(text)[-1] for path, text in before_call.items()}
            yield _insert(prototype, places)


def _file_of(finding: Finding) -> str:
    """Name the file that a compiler's error is in."""
    subject = finding.subject or ""  # which a long line has lost, with its end
    lines = (line for line in finding.evidence if subject in line or line.endswith("..."))
    return next((match[1] for line in lines if (match := _PLACE.search(line))), "")


def _prototypes(function: str, text: bytes) -> list[str | None]:
    """Write the prototype of each definition of a function. None if its types are its file's."""
    found: list[str | None] = []
    definition = rb"^(\w[\w \t*]*[\s*])%s\s*\(([^()]*)\)\s*\{" % function.encode()
    for result, parameters in re.findall(definition, text, re.M):
        is_plain = re.fullmatch(_TYPE, result) and all(
            map(_PARAMETER.fullmatch, parameters.split(b","))
        )
        prototype = b"%s%s(%s);" % (result, function.encode(), parameters)
        found.append(" ".join(prototype.decode().split()) if is_plain else None)
    return found


def _includes(text: bytes) -> list[int]:
    """Number the lines of each #include that is under no condition; [0] if there is none.

    A header that came before the first would be read without the file's own feature macros.
    """
    depth, numbers = 0, []
    for number, line in enumerate(text.split(b"\n"), 1):
        if directive := re.match(rb"\s*#\s*(if|endif|include)", line):
            depth += {b"if": 1, b"endif": -1}.get(directive[1], 0)
            if directive[1] == b"include" and depth == 0:
                numbers.append(number)
    return numbers or [0]


def _insert(line: str, after: dict[str, int]) -> Recipe:
    """Add a line to some files, each after the line of its number."""
    commands = []
    for path, number in after.items():
        place = f"{number}a" if number else "1i"
        commands.append(shlex.join(["sed", "-i", "-e", f"{place} {line}", "--", path]))
    return Recipe(before_build=tuple(commands))
