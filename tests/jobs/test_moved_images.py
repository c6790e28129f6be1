import pytest

from builder.errors import UsageError
from builder.jobs.moved_images import check_images
from builder.jobs.services import open_services
from builder.model.target import shipped_targets
from tests.support.published import publish


def test_wheels_are_not_mixed_when_a_tag_moves_to_another_system(builder, monkeypatch):
    builder.configure(targets=["own"], target={"own": {"image": "base:latest"}})
    before = shipped_targets()["bookworm"].replace(name="own", image="base:latest")
    with open_services(builder.settings) as services:
        monkeypatch.setitem(shipped_targets(), "own", before)
        publish(services, "a", "own")
        patched = before.replace(python_version="3.11.9")
        monkeypatch.setattr(services.targets, "get", lambda name: patched)
        check_images(services.settings, services.targets, services.store, services.observer)
        moved = before.replace(suite="trixie")
        monkeypatch.setattr(services.targets, "get", lambda name: moved)
        with pytest.raises(
            UsageError, match=r"is now trixie .* are for bookworm with Python 3\.11"
        ):
            check_images(services.settings, services.targets, services.store, services.observer)
