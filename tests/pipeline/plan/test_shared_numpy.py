from datetime import UTC, datetime
from types import SimpleNamespace

import pytest
from packaging.version import Version

from builder.model import Recipe
from builder.pipeline.assembly import Pipeline
from builder.pipeline.plan.build_requirements import BuildRequirements
from builder.pipeline.plan.shared_numpy import shared_release
from builder.pipeline.plan.source import job_for
from builder.upstream import File
from tests.support.packages import sdist, wheel
from tests.support.targets import BOOKWORM, TRIXIE

DAYS = {
    "1.24.3": "2023-04-22",
    "1.26.4": "2024-02-05",
    "2.0.0": "2024-06-16",
    "2.2.1": "2024-12-21",
    "2.3.2": "2025-07-24",
    "2.4.0": "2025-12-20",
    "2.5.0": "2026-06-20",
    "3.0.0rc1": "2027-12-01",
    "3.0.0": "2028-06-01",
    "3.1.0": "2028-12-01",
    "3.2.0": "2029-06-01",
}
FILES = [
    File("numpy", Version(v), v, "", {}, uploaded=datetime.fromisoformat(day).replace(tzinfo=UTC))
    for v, day in DAYS.items()
]


@pytest.mark.parametrize(
    ("target", "own", "shared"),
    [
        (TRIXIE, "2.5.0", "2.3.2"),
        (TRIXIE, "2.4.0", "2.3.2"),
        (TRIXIE, "2.0.0", "2.0.0"),  # never a later one than its own
        (TRIXIE.replace(python_version="3.14.0"), "2.5.0", "2.4.0"),
        (BOOKWORM, "1.26.4", "1.24.3"),
        (BOOKWORM, "2.5.0", "2.2.1"),
        (TRIXIE, "3.2.0", "3.1.0"),
        (TRIXIE, "3.0.0rc1", "3.0.0rc1"),
    ],
)
def test_it_is_the_newest_of_the_targets_day_that_has_the_same_abi(target, own, shared):
    assert shared_release(FILES, Version(own), target) == Version(shared)


@pytest.mark.parametrize(
    ("requirement", "day", "chosen"),
    [
        ("numpy>=2", "2026-01-01", "2.3.2"),
        ("numpy", "2026-07-01", "2.3.2"),
        ("numpy>=2.4", "2026-07-01", "2.5.0"),
        ("picky", "2026-07-01", "2.5.0"),  # an older picky would do with the shared one
    ],
)
def test_projects_share_it_where_all_bounds_allow(services, index, requirement, day, chosen):
    for version in ("2.0.0", "2.3.2", "2.4.0", "2.5.0"):
        index.add(sdist("numpy", version), f"{DAYS[version]}T00:00:00Z")
    index.add(wheel("picky", "1", requires=["numpy"]), "2025-01-01T00:00:00Z")
    index.add(wheel("picky", "2", requires=["numpy>=2.4"]), "2026-01-01T00:00:00Z")
    index.add(sdist("app", build=[requirement]), f"{day}T00:00:00Z")
    inputs = Pipeline(services).inputs(TRIXIE)
    source = Pipeline(services).source(job_for(services.index.project("app").files[0], "trixie"))
    nothing_built = SimpleNamespace(lookup=lambda *_: None)
    required = BuildRequirements(TRIXIE, services.index, services.recipes, inputs, nothing_built)
    (job,) = required.lock(source, Recipe(), ()).jobs
    assert (job.name, job.version) == ("numpy", chosen)
