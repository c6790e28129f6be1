"""Finds the libraries that a module opens by name, from the error that it gives without them."""

import re
from collections.abc import Iterable

from builder.model.record import ImportResult
from builder.upstream import ContentsIndex

_NAME = r"""['"]?([\w+-]+)['"]?"""
_COMPLAINTS = re.compile(
    r"\b(lib[\w.+-]+\.so\.[\d.]+): cannot open shared object"
    rf"|no library called {_NAME}"
    rf"|{_NAME} (?:shared |C )?library (?:was |is |could )?not (?:be )?(?:found|installed|loaded)"
    rf"|(?:not|n't|cannot|unable to|failed to) (?:find|load|locate) (?:the )?"
    rf"(?:{_NAME} (?:shared |C )?library|(?:shared )?library:? {_NAME}|(lib[\w+-]+))",
    re.I,
)


def packages_to_try(results: Iterable[ImportResult], contents: ContentsIndex) -> set[str]:
    """Name the Debian packages of the libraries that these imports say they miss."""
    found = set()
    for result in results:
        if result.result == "noted" and (match := _COMPLAINTS.search(result.detail)):
            name = next(filter(None, match.groups()))
            library = name if ".so." in name else f"lib{name.lower().removeprefix('lib')}.so.*"
            found.add(contents.runtime_package(library))
    return set(filter(None, found))
