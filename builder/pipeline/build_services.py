"""The services that the jobs of one process share.

Only the code that puts parts together sees them all. Each part is given just those that it uses.
"""

import functools
import threading
from collections.abc import Callable
from typing import Self

from builder import config
from builder.config import Settings
from builder.pipeline.plan.recipes import Recipes
from builder.sandbox import Engine, Environments, Images, Machine, ProcessLock, Targets
from builder.sandbox.base_images import BaseImages
from builder.sandbox.installer import LayerInstaller
from builder.sandbox.scripts import Scripts
from builder.sandbox.toolchains.build_tools import TOOLS, BuildTool
from builder.sandbox.toolchains.driver import Driver
from builder.sandbox.toolchains.gcc import Compilers, Fortran, Linker
from builder.sandbox.toolchains.native_tool import Probes, Toolchain
from builder.sandbox.toolchains.packages import HostPackages
from builder.sandbox.toolchains.python import Python
from builder.sandbox.toolchains.utilities import Utilities
from builder.upstream import Cache, Debian, File, Http, KnownProjects, PackageIndex, Sources


class BuildServices:
    """All that it takes to build a wheel. None of it needs a database.

    On leaving a `with`, whatever they still run is stopped.
    """

    def __init__(
        self,
        settings: Settings,
        known: KnownProjects | None = None,
        progress: Callable[[str, str], None] = lambda target, text: None,
    ) -> None:
        """`progress` hears of work on a target that belongs to no job."""
        config.make_directories(settings)
        self.settings = settings
        self.stopping = stopping = threading.Event()  # set by `engine.stop()`
        self.cache = cache = Cache(settings.cache_dir)
        self.http = http = Http(settings, cache, stopping)
        self.local_sdists: list[File] = []  # that this command was given, or has made
        self.index = index = PackageIndex(settings, http, cache, known, self.local_sdists)
        self.debian = debian = Debian(settings, http, cache)
        self.sources = Sources(settings, http, cache, stopping)

        self.process = process = ProcessLock(settings.data_dir)
        self.engine = engine = Engine(process, stopping)
        self.machine = Machine(settings, engine)
        self.scripts = scripts = Scripts(engine, cache, process)
        packages, probes = HostPackages(debian, cache), Probes(scripts, cache)
        self.utilities = utilities = Utilities(packages, scripts, enabled=settings.accel)
        self.environments = environments = Environments(cache, process, utilities)
        bases = functools.cache(functools.partial(BaseImages, engine))
        installer = LayerInstaller(engine, process, utilities)
        self.images = Images(engine, cache, bases, installer, stopping)
        self.targets = Targets(settings.target, debian, bases, scripts, cache, progress)
        compilers = Compilers(packages, probes)
        self.toolchains: tuple[Toolchain, ...] = (
            compilers,
            Driver(compilers, probes, bases, cache),
            *(kind(packages, probes) for kind in (Fortran, Linker)),
            Python(packages, probes, scripts, environments, index, cache),
            *(BuildTool(t, packages, probes, index, environments, engine, cache) for t in TOOLS),
        )
        self.recipes = Recipes(settings, self.targets.suite_of)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.engine.stop()
        self.process.close()
