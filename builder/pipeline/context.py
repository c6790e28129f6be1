"""The services that the jobs of one process share, and the one place that wires them up."""

import contextlib
import dataclasses
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from builder import config
from builder.config import Settings
from builder.model.indexes import Indexes
from builder.pipeline.recipes import Recipes
from builder.resolve import sdist
from builder.sandbox import host
from builder.sandbox.base_images import BaseImages
from builder.sandbox.engine import Engine
from builder.sandbox.environments import Environments
from builder.sandbox.images import Images
from builder.sandbox.installer import LayerInstaller
from builder.sandbox.machine import Machine
from builder.sandbox.process_lock import ProcessLock
from builder.sandbox.scripts import Scripts
from builder.sandbox.targets import Targets
from builder.sandbox.toolchains.base import Toolchain
from builder.sandbox.toolchains.build_tools import PROGRAMS, BuildTool
from builder.sandbox.toolchains.fortran import Fortran
from builder.sandbox.toolchains.gcc import Compilers
from builder.sandbox.toolchains.linker import Linker
from builder.sandbox.toolchains.packages import HostPackages
from builder.sandbox.toolchains.python import Python
from builder.sandbox.toolchains.utilities import Utilities
from builder.upstream.cache import Cache
from builder.upstream.debian import Debian
from builder.upstream.http import Http
from builder.upstream.index import KnownProjects, PackageIndex
from builder.upstream.sources import Sources


@dataclass(frozen=True)
class BuildContext:
    """Holds the services."""

    settings: Settings
    stopping: threading.Event  # set by `engine.stop()`
    process: ProcessLock
    cache: Cache
    http: Http
    index: PackageIndex
    debian: Debian
    sources: Sources
    engine: Engine
    machine: Machine
    images: Images
    scripts: Scripts
    environments: Environments
    utilities: Utilities
    toolchains: tuple[Toolchain, ...]
    targets: Targets
    recipes: Recipes

    def following(
        self, indexes: Indexes, on_private: Callable[[str], None] | None = None
    ) -> "BuildContext":
        """The same services, with a package index that follows the user's own sources."""
        return dataclasses.replace(self, index=self.index.following(indexes, on_private))


@contextlib.contextmanager
def open_context(
    settings: Settings,
    known: KnownProjects | None = None,
    local_sdists: Sequence[Path] = (),
    progress: Callable[[str, str], None] = lambda target, text: None,
) -> Iterator[BuildContext]:
    """Make the services. On leaving, whatever they still run is stopped.

    `progress` hears of work on a target that belongs to no job.
    """
    config.make_directories(settings)
    stopping = threading.Event()
    cache = Cache(settings.cache_dir)
    http = Http(settings, cache, stopping)
    local = [sdist.local_file(path, cache, settings.limits.disk) for path in local_sdists]
    index = PackageIndex(settings, http, cache, known or KnownProjects(), local)
    native_arches = list(filter(None, (host.debian_arch(), host.narrow_debian_arch())))
    debian = Debian(settings, http, cache, native_arches)
    with contextlib.closing(ProcessLock(settings.data_dir)) as process:
        engine = Engine(process, stopping)
        scripts, packages = Scripts(engine, cache, process), HostPackages(debian, cache)
        utilities = Utilities(packages, scripts, enabled=settings.accel)
        bases, installer = BaseImages(engine), LayerInstaller(engine, process, utilities)
        images = Images(engine, cache, bases, installer, stopping)
        environments = Environments(cache, process, utilities)
        targets = Targets(settings.target, debian, bases, scripts, cache, progress)
        try:
            yield BuildContext(
                settings=settings,
                stopping=stopping,
                process=process,
                cache=cache,
                http=http,
                index=index,
                debian=debian,
                sources=Sources(settings, http, cache, stopping),
                engine=engine,
                machine=Machine(settings, engine),
                images=images,
                scripts=scripts,
                environments=environments,
                utilities=utilities,
                toolchains=(
                    Compilers(packages, scripts, cache),
                    Fortran(packages, scripts, cache),
                    Linker(packages, scripts, cache),
                    Python(packages, scripts, cache, environments),
                    *(
                        BuildTool(program, packages, index, environments, engine, cache)
                        for program in PROGRAMS
                    ),
                ),
                targets=targets,
                recipes=Recipes(settings, targets.suite_of),
            )
        finally:
            engine.stop()
