"""The services of a command that builds or publishes, and the one place that wires them up."""

import contextlib
from collections.abc import Iterator

from builder import config
from builder.config import Settings
from builder.index.site import Site
from builder.jobs.coordinator import Coordinator
from builder.jobs.executor import LocalExecutor
from builder.jobs.known_projects import StoredProjects
from builder.jobs.observer import Observer
from builder.jobs.open_store import open_store
from builder.jobs.private_folder import PrivateFolder
from builder.jobs.request import BuildRequest
from builder.jobs.restore import Restorer
from builder.jobs.retries import Retries
from builder.jobs.reuse import Reuse
from builder.pipeline.assembly import Pipeline
from builder.pipeline.build_services import BuildServices
from builder.store import Page
from builder.upstream import Cache


class Services(BuildServices):
    """Adds those of a data directory. Only a command's own entry point sees them all."""

    def __init__(self, settings: Settings, observer: Observer) -> None:
        config.make_directories(settings)
        self.observer = observer
        self.store = store = open_store(settings)
        super().__init__(settings, StoredProjects(store, Cache(settings.cache_dir)), observer.show)
        self.pipeline = pipeline = Pipeline(self)
        self.site = site = Site(store, settings)
        self.retries = Retries(settings, store, self.recipes, self.debian, self.index, self.targets)
        self.coordinator = Coordinator(
            settings, store, site, pipeline, self.retries, self.engine, self.process, observer
        )
        self.restorer = Restorer(store, site, pipeline, self.cache, settings.private.folder)
        self.private_folder = PrivateFolder(settings, store, self.cache)

    def new_executor(self) -> LocalExecutor:
        return LocalExecutor(self.coordinator, self.machine, self.settings.jobs)

    def new_request(self, *, force: bool = False) -> BuildRequest:
        reuse = Reuse(self.store, self.index, self.recipes, self.retries, self.targets, self.debian)
        executor, accel = self.new_executor(), self.settings.accel
        return BuildRequest(
            self.coordinator, executor, reuse, self.restorer, self.recipes, self.cache, accel, force
        )


@contextlib.contextmanager
def open_services(settings: Settings, observer: Observer | None = None) -> Iterator[Services]:
    """Open a data directory, and finish whatever a killed process left in it."""
    with Services(settings, observer or Observer()) as services:
        site, stale = services.site, services.store.stale
        services.coordinator.recover()
        if stale.of(Page.ROOT) and not services.process.others_alive():
            site.refresh_overview()
        yield services
        site.refresh()  # any page that was read may have begun or ended a quarantine
        if stale.of(Page.ROOT):
            site.refresh_overview()
