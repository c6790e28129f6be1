"""The services of a command that builds or publishes, and the one place that wires them up."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from builder import config
from builder.config import Settings
from builder.index.site import Site
from builder.jobs.coordinator import Coordinator
from builder.jobs.known_projects import StoredProjects
from builder.jobs.observer import Observer
from builder.jobs.opening import open_store
from builder.jobs.private import PrivateFolder
from builder.pipeline.context import BuildContext, open_context
from builder.store.stale import Page
from builder.store.store import Store
from builder.upstream.cache import Cache


@dataclass(frozen=True)
class Services:
    """Holds the services, and does nothing itself."""

    context: BuildContext
    store: Store
    site: Site
    coordinator: Coordinator
    private_folder: PrivateFolder
    observer: Observer


@contextlib.contextmanager
def open_services(
    settings: Settings, observer: Observer | None = None, local_sdists: Sequence[Path] = ()
) -> Iterator[Services]:
    """Open a data directory, and finish whatever a killed process left in it."""
    config.make_directories(settings)
    store = open_store(settings)
    known = StoredProjects(store, Cache(settings.cache_dir))
    observer = observer or Observer()
    with open_context(settings, known, local_sdists, observer.show) as context:
        site = Site(store, settings)
        coordinator = Coordinator(context, store, site, observer)
        coordinator.recover()
        if store.stale.of(Page.ROOT) and not context.process.others_alive():
            site.refresh_overview()
        folder = PrivateFolder(settings, store, context.cache)
        yield Services(context, store, site, coordinator, folder, observer)
        site.refresh()  # any page that was read may have begun or ended a quarantine
        if store.stale.of(Page.ROOT):
            site.refresh_overview()
