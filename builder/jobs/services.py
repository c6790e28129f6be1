"""The services of a command that builds or publishes, and the one place that wires them up."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass

from builder import config
from builder.config import Settings
from builder.index.site import Site
from builder.jobs.coordinator import Coordinator
from builder.jobs.known_projects import StoredProjects
from builder.jobs.local_executor import LocalExecutor
from builder.jobs.observer import Observer
from builder.jobs.open_store import open_store
from builder.jobs.private_folder import PrivateFolder
from builder.jobs.request import BuildRequest
from builder.jobs.restore import Restorer
from builder.jobs.retries import Retries
from builder.jobs.reuse import Reuse
from builder.pipeline.assembly import Pipeline
from builder.pipeline.build_services import BuildServices, open_build_services
from builder.store.stale import Page
from builder.store.store import Store
from builder.upstream.cache import Cache


@dataclass(frozen=True)
class Services(BuildServices):
    """Adds those of a data directory. Only a command's own entry point sees them all."""

    pipeline: Pipeline
    store: Store
    site: Site
    retries: Retries
    coordinator: Coordinator
    restorer: Restorer
    private_folder: PrivateFolder
    observer: Observer

    def new_executor(self) -> LocalExecutor:
        queue, jobs, owner = self.store.queue, self.settings.jobs, self.process.id
        return LocalExecutor(queue, self.coordinator, self.engine, self.machine, jobs, owner)

    def new_request(self, *, force: bool = False) -> BuildRequest:
        reuse = Reuse(self.store, self.index, self.recipes, self.retries, self.targets, self.debian)
        return BuildRequest(
            *(self.store, self.site, self.coordinator, self.new_executor(), reuse, self.restorer),
            *(self.recipes, self.machine, self.cache, self.process, self.settings.accel, force),
        )


@contextlib.contextmanager
def open_services(settings: Settings, observer: Observer | None = None) -> Iterator[Services]:
    """Open a data directory, and finish whatever a killed process left in it."""
    config.make_directories(settings)
    store, observer = open_store(settings), observer or Observer()
    known = StoredProjects(store, Cache(settings.cache_dir))
    with open_build_services(settings, known, observer.show) as s:
        pipeline, site = Pipeline(s), Site(store, settings)
        retries = Retries(settings, store, s.recipes, s.debian, s.index, s.targets)
        address = settings.public_url and s.http.public(settings.public_url)
        coordinator = Coordinator(
            *(store, site, pipeline, retries, s.engine, s.process, observer),
            *(address, settings.self_contained),
        )
        coordinator.recover()
        if store.stale.of(Page.ROOT) and not s.process.others_alive():
            site.refresh_overview()
        yield Services(
            **vars(s),
            pipeline=pipeline,
            store=store,
            site=site,
            retries=retries,
            coordinator=coordinator,
            restorer=Restorer(store, site, pipeline, s.cache, settings.private.folder),
            private_folder=PrivateFolder(settings, store, s.cache),
            observer=observer,
        )
        site.refresh()  # any page that was read may have begun or ended a quarantine
        if store.stale.of(Page.ROOT):
            site.refresh_overview()
