"""Prometheus metrics, read from the database at each scrape."""

import shutil
from collections.abc import Iterator

from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from builder.store import reports
from builder.store.results import Store

MEDIA_TYPE = CONTENT_TYPE_LATEST


class _FromStore(Collector):
    def __init__(self, store: Store) -> None:
        self.store = store

    def collect(self) -> Iterator[Metric]:
        store, db = self.store, self.store.db
        wheels = GaugeMetricFamily("builder_wheels", "Published wheels", labels=["target"])
        for target, count in db.all("SELECT target, count(*) FROM wheels GROUP BY target"):
            wheels.add_metric([target], count)
        builds = CounterMetricFamily("builder_builds", "Finished builds", labels=["status"])
        for status, count in db.all("SELECT status, count(*) FROM builds GROUP BY status"):
            builds.add_metric([status], count)
        labels = ["target", "status", "cause"]
        releases = GaugeMetricFamily("builder_releases", "Latest results", labels=labels)
        for row in reports.results_by_status(store):
            releases.add_metric([row[label] or "" for label in labels], row["count"])
        queue = GaugeMetricFamily("builder_queue_jobs", "Queued jobs", labels=["state"])
        for state, count in store.queue.counts().items():
            queue.add_metric([state], count)
        workers = reports.workers(store)
        jobs = GaugeMetricFamily("builder_worker_jobs", "Jobs on a worker", labels=["worker"])
        for worker in workers:
            jobs.add_metric([worker["name"]], len(worker["jobs"]))
        yield from (wheels, builds, releases, queue, jobs)
        for name, text, value in (
            ("workers", "Remote workers heard from lately", len(workers)),
            ("paused", "Whether building is paused", bool(db.get("paused"))),
            ("last_poll_timestamp_seconds", "The last good poll", db.get("last_poll", 0)),
            ("disk_free_bytes", "Room in the data directory", shutil.disk_usage(store.root).free),
        ):
            yield GaugeMetricFamily(f"builder_{name}", text, value)


def render(store: Store) -> bytes:
    registry = CollectorRegistry()
    registry.register(_FromStore(store))
    return generate_latest(registry)
