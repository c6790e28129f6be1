import os
import subprocess

import pytest
from hypothesis import settings

from builder.jobs.services import open_services
from tests.support.running import Builder, no_docker
from tests.support.upstream import Index

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")
Builder.may_fork = True


def pytest_collection_modifyitems(items):
    """Order the tests so that no core waits: for the first images, or for the last long test."""

    def rank(item):
        marks = {mark.name for mark in item.iter_markers()}
        return "first" not in marks, "slow" in marks, "long" not in marks

    items.sort(key=rank)


@pytest.fixture(autouse=True)
def no_settings_of_the_users(monkeypatch):
    """Otherwise a command run in this process would act on their own data directory."""
    for name in [name for name in os.environ if name.startswith("BUILDER_")]:
        monkeypatch.delenv(name)


@pytest.fixture(scope="session")
def one_authority(tmp_path_factory):
    """Stands for the system's certificates, which each HTTP client is slow to load."""
    return self_signed(tmp_path_factory.mktemp("authority"))[0]


@pytest.fixture(autouse=True)
def nothing_outside_unless_slow(request, monkeypatch, one_authority):
    if not request.node.get_closest_marker("slow"):
        monkeypatch.setenv("DOCKER_HOST", no_docker()["DOCKER_HOST"])
        monkeypatch.setenv("SSL_CERT_FILE", str(one_authority))


@pytest.fixture
def index():
    with Index() as served:
        yield served


@pytest.fixture
def make_builder(tmp_path):
    made = []

    def make(name, upstream=None, **values):
        made.append(Builder(tmp_path / name, upstream, **values))
        return made[-1]

    yield make
    for one in made:
        one.close()


@pytest.fixture
def builder(make_builder, index):
    """Reads the index on loopback."""
    return make_builder("home", index)


@pytest.fixture
def real(make_builder):
    """Reads the real index."""
    return make_builder("real")


@pytest.fixture
def services(builder, tmp_path):
    builder.configure(cache_dir=str(tmp_path / "cache"), upstream_attempts=1)
    with open_services(builder.settings) as opened:
        yield opened


@pytest.fixture
def certificate(tmp_path):
    return self_signed(tmp_path)


def self_signed(folder):
    """(certificate, key) for 127.0.0.1."""
    pair = folder / "cert.pem", folder / "key.pem"
    command = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=test"]
    command += ["-addext", "subjectAltName=IP:127.0.0.1", "-out", pair[0], "-keyout", pair[1]]
    subprocess.run(command, check=True, capture_output=True)
    return pair
