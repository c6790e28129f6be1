"""What the host tells each script in images/. Both sides are type-checked against these."""

from collections.abc import Mapping, Sequence
from typing import Literal, TypedDict

Product = Literal["wheel", "metadata", "sdist"]  # what a backend is asked to make
# How long compiles are kept. Unless that is "none", they are mounted at /in/compile-cache.
CacheUse = Literal["none", "job", "project"]


class ShimArgs(TypedDict):
    """For shims/install.py and the probes."""

    triplet: str
    gcc: int
    shim: dict[str, str]  # the variables that gcc.sh reads


class SourceItem(TypedDict):
    """One of a lock's sources, which is mounted at /sources/<sha256>."""

    sha256: str
    url: str | None
    git: str | None  # without any .git at its end
    commit: str | None
    ref: str | None
    folder: str | None
    file: str | None


class GitCratesItem(TypedDict):
    """The crates that come from one of those commits."""

    git: str  # as Cargo.lock has it
    commit: str
    reference: dict[str, str]
    names: list[str]


class TreeArgs(TypedDict):
    """For source_tree.py and cargo_lock.py: what the folder that is built is made of."""

    top: str  # the sdist's own folder
    folder: str | None  # another name for that
    locked_modes: bool
    epoch: int
    sources: list[SourceItem]
    patches: Sequence[str]
    cross_rust: str | None  # the triple to compile for, if the lock has Rust for x86-64


class BuildArgs(ShimArgs, TreeArgs):
    """For build.py and backend.py."""

    name: str
    version: str
    backend: str
    backend_path: list[str]
    skip_metadata_hook: bool
    config_settings: Mapping[str, str | Sequence[str]]
    proxy: bool
    before_build: Sequence[str]
    drop_flags: Sequence[str]
    cythonize: bool
    crates: dict[str, str]  # folder name to hash
    git_crates: list[GitCratesItem]
    cargo_locks: Mapping[str, str]  # path to text
    processor_queries: Mapping[str, str]  # by native tool
    product: Product
    compile_cache: CacheUse
    surroundings: str  # under which that may go by the files alone


class NormaliseArgs(TypedDict):
    """For normalise.py."""

    triplet: str
    dist_info: str
    epoch: int
    strip: list[str]  # members with debug information to drop
    libraries: list[str]  # those whose Debian packages are wanted
    tag: str | None  # in place of the wheel's own


class BundleArgs(NormaliseArgs):
    """For bundle.py."""

    filename: str  # of the plain wheel, which is mounted in /in


class BytecodeArgs(TypedDict):
    """For bytecode.py."""

    sources: list[str]
    jobs: int


class ImportItem(TypedDict):
    """One thing to load. A plain library has no `module`, and a Python module no `path`."""

    module: str | None
    path: str | None  # below site-packages
    extension: bool
    sample: bool  # one of the modules that stand for a package whose own code does nothing


class ImportArgs(TypedDict):
    """For import_test.py."""

    site_packages: str
    items: list[ImportItem]
    own_modules: list[str]  # all that the wheel holds
    incomplete: bool  # some requirement of the wheel is not installed


class ImportWheelsArgs(TypedDict):
    """For import_wheels.py."""

    wheels: list[ImportArgs]


class SdistArgs(TypedDict):
    """An sdist that is mounted at /in/sdist."""

    zip: bool
    top: str


class CommandArgs(TypedDict):
    """For test_command.py."""

    command: str
    source: SdistArgs | None


class InstallArgs(TypedDict):
    """For install_test.py."""

    check: bool  # with `pip check`, since the installer will not look at the requirements
    test: CommandArgs | None


_TestArgs = ImportArgs | ImportWheelsArgs | CommandArgs | InstallArgs
Args = ShimArgs | TreeArgs | NormaliseArgs | BytecodeArgs | _TestArgs
