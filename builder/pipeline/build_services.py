"""The services that the jobs of one process share.

Only the code that puts parts together sees them all. Each part is given just those that it uses.
"""

import contextlib
import functools
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from builder import config
from builder.config import Settings
from builder.pipeline.plan.recipes import Recipes
from builder.resolve.local_sdists import LocalSdists
from builder.sandbox.base_images import BaseImages
from builder.sandbox.engine import Engine
from builder.sandbox.environments import Environments
from builder.sandbox.images import Images
from builder.sandbox.installer import LayerInstaller
from builder.sandbox.machine import Machine
from builder.sandbox.process_lock import ProcessLock
from builder.sandbox.scripts import Scripts
from builder.sandbox.targets import Targets
from builder.sandbox.toolchains.build_tools import PROGRAMS, BuildTool
from builder.sandbox.toolchains.fortran import Fortran
from builder.sandbox.toolchains.gcc import Compilers
from builder.sandbox.toolchains.linker import Linker
from builder.sandbox.toolchains.native_tool import Probes, Toolchain
from builder.sandbox.toolchains.packages import HostPackages
from builder.sandbox.toolchains.python import Python
from builder.sandbox.toolchains.utilities import Utilities
from builder.upstream.cache import Cache
from builder.upstream.debian import Debian
from builder.upstream.http import Http
from builder.upstream.package_index import KnownProjects, PackageIndex
from builder.upstream.recipe_sources import Sources


@dataclass(frozen=True)
class BuildServices:
    """All that it takes to build a wheel. None of it needs a database."""

    settings: Settings
    stopping: threading.Event  # set by `engine.stop()`
    process: ProcessLock
    cache: Cache
    http: Http
    local_sdists: LocalSdists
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


@contextlib.contextmanager
def open_build_services(
    settings: Settings,
    known: KnownProjects | None = None,
    progress: Callable[[str, str], None] = lambda target, text: None,
) -> Iterator[BuildServices]:
    """Make the services. On leaving, whatever they still run is stopped.

    `progress` hears of work on a target that belongs to no job.
    """
    config.make_directories(settings)
    stopping, cache = threading.Event(), Cache(settings.cache_dir)
    http, local_sdists = Http(settings, cache, stopping), LocalSdists(cache, settings.limits.disk)
    index = PackageIndex(settings, http, cache, known or KnownProjects(), local_sdists)
    debian = Debian(settings, http, cache)
    with contextlib.closing(ProcessLock(settings.data_dir)) as process:
        engine = Engine(process, stopping)
        scripts, packages = Scripts(engine, cache, process), HostPackages(debian, cache)
        utilities = Utilities(packages, scripts, enabled=settings.accel)
        bases = functools.cache(functools.partial(BaseImages, engine))
        environments, probes = Environments(cache, process, utilities), Probes(scripts, cache)
        targets = Targets(settings.target, debian, bases, scripts, cache, progress)
        toolchains: tuple[Toolchain, ...] = (
            Compilers(packages, probes),
            Fortran(packages, probes),
            Linker(packages, probes),
            Python(packages, probes, scripts, environments),
            *(BuildTool(p, packages, probes, index, environments, engine, cache) for p in PROGRAMS),
        )
        installer = LayerInstaller(engine, process, utilities)
        try:
            yield BuildServices(
                settings=settings,
                stopping=stopping,
                process=process,
                cache=cache,
                http=http,
                local_sdists=local_sdists,
                index=index,
                debian=debian,
                sources=Sources(settings, http, cache, stopping),
                engine=engine,
                machine=Machine(settings, engine),
                images=Images(engine, cache, bases, installer, stopping),
                scripts=scripts,
                environments=environments,
                utilities=utilities,
                toolchains=toolchains,
                targets=targets,
                recipes=Recipes(settings, targets.suite_of),
            )
        finally:
            engine.stop()
