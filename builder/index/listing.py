"""What a project's page in the simple API lists: our wheels, upstream's files, and promises."""

from collections.abc import Sequence
from urllib.parse import quote

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from builder.index import simple
from builder.index.on_demand import Gaps
from builder.model import Target
from builder.resolve import releases
from builder.store import Build, Wheel
from builder.store.wheels import listed
from builder.upstream import File

_INHERITED = {"requires-python", "upload-time", "yanked"}  # by a promise, from its sdist


def promised_name(sdist: File, target: Target) -> str:
    """Name a promise with the target's best tag. The wheel that keeps it may have any other."""
    platform = f"manylinux_{target.glibc.replace('.', '_')}_{target.architecture.machine}"
    release = f"{sdist.name.replace('-', '_')}-{sdist.version}"
    return f"{release}-cp{target.python_digits}-{target.abi}-{platform}.whl"


def promise_path(sdist: File, target: Target) -> str:
    return f"{target.name}/on-demand/{sdist.name}/{quote(promised_name(sdist, target))}"


def failure_path(build: Build) -> str:
    """Installers show only the address that failed, so this one has the cause."""
    return f"builds/{build.id}/{build.cause}"


class Listing:
    """One page as it is put together. A file name stands on it once, for the first of ours."""

    def __init__(self, name: str, upstreams: Sequence[File] = ()) -> None:
        self.name, self.upstreams = name, upstreams
        self._theirs = {file.filename: simple.upstream_entry(file) for file in upstreams}
        self._ours: dict[str, simple.FileEntry] = {}
        self._versions = {str(file.version) for file in upstreams}

    def add_wheels(self, wheels: Sequence[Wheel], folder: str = "") -> None:
        """List one target's wheels. `folder` is the way from the page to them."""
        for wheel in listed(wheels):
            entry = simple.our_entry(wheel)
            self._ours.setdefault(wheel.filename, entry | {"url": folder + entry["url"]})
            self._versions.add(wheel.version)

    def add_promises(self, gaps: Gaps, target: Target, top: str, *, public: bool) -> None:
        """Promise what can be built. `top` is the way from the page to the root of its tree."""
        for sdist in gaps.buildable:
            filename, entry = promised_name(sdist, target), self._theirs[sdist.filename]
            kept = {key: entry[key] for key in entry.keys() & _INHERITED}
            promise: simple.FileEntry = {
                "filename": filename,
                "url": top + promise_path(sdist, target),
                "hashes": {},
                "core-metadata": True,
                **kept,
            }
            if filename not in self._theirs:
                self._ours.setdefault(filename, promise)
        for sdist, build in gaps.failed:
            if not (build.private and public):
                # pip prints this address as it falls back to the sdist.
                url = f"{top}{failure_path(build)}/{quote(sdist.filename)}"
                self._theirs[sdist.filename] |= {"url": url, "core-metadata": False}

    @property
    def entries(self) -> list[simple.FileEntry]:
        theirs = (entry for name, entry in self._theirs.items() if name not in self._ours)
        return [*theirs, *self._ours.values()]

    def as_json(self) -> str:
        return simple.project_json(self.name, self.entries, self._versions)

    def as_html(self) -> str:
        return simple.project_html(self.name, self.entries)


def latest_lacks_wheel(upstreams: Sequence[File], wheels: Sequence[Wheel], target: Target) -> bool:
    """Whether a board would have to build the release that `pip install` takes."""
    usable = (file for file in upstreams if releases.usable(file, target))
    for release in releases.eligible(usable, SpecifierSet())[:1]:
        is_built = any(Version(wheel.version) == release[0].version for wheel in wheels)
        return not is_built and all(file.is_sdist for file in release)
    return False
