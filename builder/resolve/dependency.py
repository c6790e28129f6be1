"""What the resolver works with: a requirement that applies, and a version that could meet it."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from builder.upstream import File


@dataclass(frozen=True)
class Dependency:
    """A requirement that applies to the target, and who asks for it."""

    name: str
    specifier: SpecifierSet
    extras: frozenset[str] = frozenset()
    chain: tuple[str, ...] = ()  # who asks, starting from the user's own line
    hashes: frozenset[str] = frozenset()  # as `sha256:...`; when given, only these files count
    by_url: bool = False

    @classmethod
    def of(
        cls, requirement: Requirement, chain: tuple[str, ...] = (), hashes: Iterable[str] = ()
    ) -> "Dependency":
        return cls(
            canonicalize_name(requirement.name),
            requirement.specifier,
            frozenset(map(canonicalize_name, requirement.extras)),
            chain,
            frozenset(hashes),
            requirement.url is not None,
        )

    def __str__(self) -> str:
        extras = f"[{','.join(sorted(self.extras))}]" if self.extras else ""
        return f"{self.name}{extras}{self.specifier}"

    @property
    def trail(self) -> str:
        return " -> ".join([*self.chain, str(self)])


@dataclass(frozen=True)
class Candidate:
    """One version that could satisfy a dependency."""

    name: str
    version: Version
    file: File | None  # upstream's wheel, else the sdist; None where Debian's program is taken
    extras: frozenset[str] = frozenset()
    need: Dependency | None = field(default=None, compare=False)  # the nearest reason to have it

    def with_extras(self, extras: frozenset[str], need: Dependency | None) -> "Candidate":
        return Candidate(self.name, self.version, self.file, extras, need)
