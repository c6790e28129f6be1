"""A read-only view of the wheels that have been built so far."""

from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from builder.model import Record, Release, Target, Verdict
from builder.model.record import ALWAYS, IN_DOUBT
from builder.resolve import metadata
from builder.resolve.metadata import Metadata
from builder.upstream import File, PackageIndex


@dataclass(frozen=True)
class BuiltWheel:
    record: Record
    path: Path  # the wheel without any build tag

    def metadata(self) -> Metadata:
        return metadata.parse(metadata.wheel_metadata(self.path))


class Built(Protocol):
    """The store answers this on one machine, and the coordinator answers it for a worker."""

    def lookup(self, release: Release, sdist_sha256: str | None) -> BuiltWheel | Verdict | None:
        """Find the wheel, or why there is none. None means that it is still to be tried."""

    def awaiting_tests(self, release: Release) -> Record | None:
        """Find a wheel that is made, but whose job still waits for what its tests need."""


def built_from(
    file: File, target: Target, built: Built, index: PackageIndex
) -> BuiltWheel | Verdict | None:
    """Look up what became of an sdist of an index. A wheel stands for one sdist's hash."""
    if not file.is_sdist:
        return None
    release = Release(target.name, file.name, str(file.version))
    found = built.lookup(release, file.hashes.get("sha256"))
    if isinstance(found, BuiltWheel) and "sha256" not in file.hashes:  # now worth a download
        found = built.lookup(release, index.identified(file).hashes["sha256"])
    if isinstance(found, BuiltWheel) and found.record.private:
        if not (file.private or serves_public_sdist(found.record, index)):
            return None
        index.note_private(file.name, None if file.private else found.record.all_private_causes)
    elif isinstance(found, Verdict) and found.private:
        index.note_private(file.name, ())
    return found


def known_metadata(file: File, ours: BuiltWheel | Verdict | None, index: PackageIndex) -> Metadata:
    """Say what a file needs. Of an unbuilt sdist, a guess could rule out the right answer."""
    if isinstance(ours, BuiltWheel):
        return ours.metadata()
    stated = metadata.of_file(file, index)
    return stated if stated.reliable else Metadata((), stated.requires_python, False)


def serves_public_sdist(private: Record, index: PackageIndex) -> bool:
    """Whether a private wheel stands for upstream's sdist, as a new one would be private too."""
    causes = private.all_private_causes - {IN_DOUBT}
    still_apply = (cause == ALWAYS or index.may_be_private(cause) for cause in causes)
    return not private.lock.sdist.private and any(still_apply)
