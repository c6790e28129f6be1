"""The optional libraries that a build looked for in vain, though Debian has them."""

from collections.abc import Sequence

from builder.diagnose.rules import Finding
from builder.model import Lock
from builder.upstream import ContentsIndex


def omission_warnings(
    findings: Sequence[Finding], lock: Lock, contents: ContentsIndex
) -> tuple[str, ...]:
    """Warn of each one, unless the recipe has settled it."""
    settled = {*(name.lower() for name in lock.recipe.without), *(deb.name for deb in lock.debs)}
    names: dict[str, str] = {}  # by package
    for finding in findings:
        name = finding.subject or ""
        if name.lower() in settled:
            continue
        packages = [package for package, _ in contents.find(finding.rule.find or "", name)]
        # Programs, such as Doxygen, add nothing to a wheel.
        if packages and packages[0].endswith("-dev") and settled.isdisjoint(packages):
            names[packages[0]] = name
    if not names:
        return ()
    listed = ", ".join(f"{name} ({package})" for package, name in sorted(names.items()))
    return (
        f"It was built without {listed}, which its build looked for. "
        "In a recipe, list each under `apt` to have it, or under `without` to accept that.",
    )
