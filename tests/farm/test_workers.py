import hashlib
import time

import httpx
import pytest

from builder import __version__
from builder.farm import protocol
from builder.farm.remote_executor import RemoteExecutor
from builder.farm.routes import WorkerRoutes
from builder.index.serving import listener, server
from builder.jobs.services import open_services
from builder.model.base import Release
from builder.model.job import Job
from builder.store.queue import REMOTE
from tests.support.packages import sdist, wheel
from tests.support.published import outcome_for
from tests.support.rabbit import Rabbit
from tests.support.running import eventually, free_port

TOKEN = "a-token-for-tests"


@pytest.fixture
def services(builder, tmp_path):
    broker = f"amqp://127.0.0.1:{free_port()}//"
    builder.configure(
        cache_dir=str(tmp_path / "cache"), token=TOKEN, broker_url=broker, limits={"wheel": 10_000}
    )
    with open_services(builder.settings) as opened:
        yield opened


@pytest.fixture
def client(services):
    s = services
    routes = WorkerRoutes(s.settings, s.store, s.coordinator, s.recipes, s.index, s.cache).routes()
    app = server.application(s.settings, s.store, s.index, routes)
    headers = {"Authorization": f"Bearer {TOKEN}", protocol.LEASE_HEADER: "mine"}
    headers[protocol.VERSION_HEADER] = __version__
    with listener.serving(app, "127.0.0.1", 0) as url:
        yield httpx.Client(base_url=f"{url}worker/", headers=headers, timeout=60)


def dispatch(services, client, name):
    job = Job(name=name, version="1.0", target="trixie")
    services.store.queue.add(job)
    path = f"attempts/{services.store.queue.claim(REMOTE, ['trixie']).token}/"
    client.post(path + "start", json={"name": "w"}).raise_for_status()
    return job, path


def upload(client, path, data, digest=None, **headers):
    headers[protocol.HASH_HEADER] = digest or hashlib.sha256(data).hexdigest()
    return client.put(path + "files/wheel", content=data, headers=headers).status_code


def report(client, path, outcome):
    return client.post(
        path + "result", content=protocol.Report(result=outcome).model_dump_json()
    ).status_code


def test_what_a_coordinator_refuses(services, client, tmp_path):
    (job, path), (other, other_path) = (dispatch(services, client, name) for name in "ab")
    data, outcome = wheel("a")[1], outcome_for(job, wheel("a"), tmp_path / "a")
    assert upload(client, path, data, Authorization="Bearer wrong") == 401
    assert upload(client, path, data, **{protocol.VERSION_HEADER: "99"}) == 426
    assert upload(client, path, data, **{protocol.LEASE_HEADER: "another's"}) == 409
    assert upload(client, "attempts/never-dispatched/", data) == 409
    assert upload(client, path, data, "0" * 64) == 422
    assert upload(client, path, bytes(20_000)) == 413
    second = {protocol.LEASE_HEADER: "second delivery"}
    assert client.post(path + "start", json={"name": "x"}, headers=second).status_code == 409
    assert report(client, path, outcome) == 422  # no wheel has arrived

    # Another job's wheel: as it is, and then under a record that claims to be this job's.
    assert upload(client, other_path, data) == 204
    assert report(client, other_path, outcome) == 422
    forged = outcome_for(other, wheel("b"), tmp_path / "b")
    hashes = dict.fromkeys(("sha256", "untagged_sha256"), outcome.record.sha256)
    assert report(client, other_path, forged.replace(record=forged.record.replace(**hashes))) == 204
    assert services.store.builds.latest(Release("trixie", "b", "1.0")).cause == "wrong-wheel"

    assert (upload(client, path, data), report(client, path, outcome)) == (204, 204)
    assert (upload(client, path, data), report(client, path, outcome)) == (409, 409)
    assert services.store.db.column("SELECT name FROM wheels") == ["a"]


def test_a_job_that_keeps_killing_workers_is_set_aside(services, client):
    executor = RemoteExecutor(services.settings, services.store, services.coordinator)
    for _ in range(3):
        assert services.store.builds.latest(Release("trixie", "a", "1.0")) is None
        dispatch(services, client, "a")
        services.store.db.run("UPDATE queue SET heard = ?", time.time() - 999)
        executor.fill([])
    assert services.store.builds.latest(Release("trixie", "a", "1.0")).cause == "worker-lost"
    assert not any(services.store.queue.counts().values())
    assert "broker is not answering" in executor.unusable()


@pytest.mark.slow
@pytest.mark.long
@pytest.mark.parametrize("dying", ["worker", pytest.param("all", marks=pytest.mark.extended)])
def test_a_farm_survives_its_parts_dying(builder, make_builder, index, tmp_path, dying):
    index.add(sdist("base"))
    index.add(sdist("app", code="import base", build=["base"]))
    alone = make_builder("alone", index).build("app")
    with Rabbit(tmp_path / "rabbit") as rabbit:
        farm, port = {"broker_url": rabbit.url, "token": TOKEN}, free_port()
        builder.configure(**farm, watch={"projects": ["app", "slow"], "interval": 0.5})
        url = builder.serve("run", port=port)
        workers = {name: make_builder(name, jobs=1, **farm) for name in ("w1", "w2")}
        for name, worker in workers.items():
            worker.configure(cache_dir=str(worker.partial_cache(alone["base"]["sha256"])))
            worker.start("worker", "--coordinator", url, "--name", name)
        refused = workers["w1"](
            "worker", "--coordinator", url, env={"BUILDER_TOKEN": "no"}, status=2
        )
        assert "refused the token" in refused.stderr
        eventually(lambda: builder.store.wheels.of_project("app"))
        assert [builder.store.wheels.of_project(name)[0].sha256 for name in alone] == [
            r["sha256"] for r in alone.values()
        ]
        assert "waiting for base" in builder("logs", "app").stdout

        def building(version):
            index.add(sdist("slow", version, code="time.sleep(8)"))
            return eventually(
                lambda: next((n for n, w in workers.items() if w.containers("build")), None)
            )

        def finished(count):
            eventually(lambda: len(builder.store.wheels.of_project("slow")) == count)

        victim = building("1")
        assert {w["name"]: w["jobs"] for w in builder.json("status")["workers"]}[victim] == [
            "slow 1 (trixie)"
        ]
        assert f'builder_worker_jobs{{worker="{victim}"}}' in httpx.get(f"{url}metrics").text
        eventually(lambda: f"<td>{victim}</td>" in httpx.get(url).text)
        workers[victim].processes.pop().kill()
        workers[victim].start("worker", "--coordinator", url, "--name", victim)
        finished(1)
        if dying == "worker":
            return

        building("2")
        rabbit.restart()
        finished(2)

        building("3")
        builder.processes[0].kill()
        builder.processes[0].wait()
        builder.serve("run", port=port)
        finished(3)

        drainer = workers[building("4")].processes[-1]
        drainer.terminate()
        assert drainer.wait(300) == 0
        assert len(builder.store.wheels.of_project("slow")) == 4

        builder.processes[-1].terminate()
        assert builder.processes[-1].wait(120) == 0
        index.add(sdist("app", "2.0"))
        assert [one["version"] for one in builder.json("sweep", "--port", port)] == ["2.0"]
        assert any("app 2.0 (trixie): building" in w.output for w in workers.values())
    assert builder.store.db.column("SELECT DISTINCT status FROM builds") == ["built"]
    assert builder.store.db.value("SELECT count(*) FROM builds") == 7
    assert builder.json("check") == []
    assert not any(worker.containers() for worker in workers.values())
