import pytest

from builder.sandbox import remedies


@pytest.fixture
def bare_host(monkeypatch, tmp_path):
    """A host with no engine and no systemd. Returns the set of its programs."""
    programs = set()
    monkeypatch.delenv("DOCKER_HOST", raising=False)
    monkeypatch.setattr(remedies, "_installed", programs.__contains__)
    for name in ("SOCKET", "SYSTEMD", "BINFMT"):
        monkeypatch.setattr(remedies, name, tmp_path / name)
    return programs


def test_the_remedy_for_no_engine_is_the_next_step_on_this_host(bare_host, monkeypatch):
    assert "apt-get install docker.io" in remedies.for_engine()
    bare_host.add("podman")
    assert "podman.socket" in remedies.for_engine()
    bare_host.add("dockerd")
    assert "service docker start" in remedies.for_engine()
    remedies.SYSTEMD.mkdir()
    assert "systemctl enable --now docker" in remedies.for_engine()
    monkeypatch.setenv("DOCKER_HOST", "unix:///elsewhere")
    assert "unix:///elsewhere" in remedies.for_engine()


def test_an_emulator_is_registered_by_hand_where_there_is_no_systemd(bare_host):
    assert "mount -t binfmt_misc" in remedies.for_emulator("arm")
    assert "qemu-x86_64.conf" in remedies.for_emulator("x86_64")
    remedies.SYSTEMD.mkdir()
    assert "restart systemd-binfmt" in remedies.for_emulator("arm")
