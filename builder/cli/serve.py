"""`builder serve`"""

import argparse
import contextlib
import logging
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path

from builder.cli import console
from builder.cli.unattended import serving, serving_index
from builder.config import Settings
from builder.jobs.known_projects import StoredProjects
from builder.jobs.services import open_services
from builder.store import Store
from builder.store.store import can_write
from builder.upstream import Cache, Http, PackageIndex

log = logging.getLogger("builder")


def main(arguments: argparse.Namespace) -> int:
    settings, stop = console.settings(arguments), console.stop_on_signal()
    with _up_to_date(settings) if can_write(settings.data_dir) else _read_only(settings, stop):
        while not stop.wait(1):
            pass
    return 0


@contextlib.contextmanager
def _up_to_date(settings: Settings) -> Iterator[None]:
    with open_services(settings) as services:
        services.private_folder.scan()
        with serving_index(services):
            yield


@contextlib.contextmanager
def _read_only(settings: Settings, stop: threading.Event) -> Iterator[None]:
    """Serve the pages as they are. This user may have no cache directory either."""
    store = Store(settings.data_dir, read_only=True)
    log.info("%s cannot be written to, so it is served as it is", store.root)
    with tempfile.TemporaryDirectory() as folder:
        cache = Cache(Path(folder))
        http, known = Http(settings, cache, stop), StoredProjects(store, cache)
        with serving(settings, store, PackageIndex(settings, http, cache, known)):
            yield
