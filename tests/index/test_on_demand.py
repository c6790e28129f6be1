"""Promises, against a daemon that has no Docker. The test itself ends each job."""

import asyncio

import httpx
import pytest

from builder.index.serving.clients import client_of
from builder.index.serving.responses import JSON
from builder.model import Outcome, Release, Verdict
from builder.store.queue import NOTICED, REQUESTED
from tests.support import tools
from tests.support.agents import agent
from tests.support.packages import archive, c_sdist, extension, sdist, wheel
from tests.support.published import claim, fail, outcome_for, publish
from tests.support.running import eventually, free_port, on_board

PROMISE = "cp313-cp313-manylinux_2_41_armv7l.whl"
BOARD = {"User-Agent": agent(), "Accept": JSON}


def start(builder, port=None, **rules):
    builder.configure(on_demand=rules, watch={"interval": 0.3})
    return builder.serve("run", "--on-demand", port=port)


def files_of(url, name, headers=BOARD, **options):
    reply = httpx.get(f"{url}simple/{name}/", headers=headers, timeout=60, **options)
    return {
        one["filename"]: one | {"url": str(reply.url.join(one["url"]))}
        for one in reply.json()["files"]
    }


def promised(url, name, **options):
    return [
        one.split("-")[1]
        for one, entry in files_of(url, name, **options).items()
        if not entry["hashes"]
    ]


def address(url, name, version="1.0"):
    return f"{url}trixie/on-demand/{name}/{name}-{version}-{PROMISE}"


def ask(url, name, version="1.0", **options):
    return httpx.post(address(url, name, version), timeout=60, **options).status_code


def end(services, name, version="1.0", package=None, apt=()):
    """End a release's queued job: with this wheel, or else as a failure."""
    job = eventually(lambda: services.store.queue.find(Release("trixie", name, version))).job
    failure = Verdict(status="failed", cause="compile-error", detail="It has a typo.")
    with services.process.scratch() as scratch:
        path = scratch / "wheel"
        outcome = (
            outcome_for(job, package, path, apt) if package else Outcome(job=job, verdict=failure)
        )
        return services.coordinator.settle(claim(services, job), outcome, path)


async def fetch_all(addresses, meanwhile):
    limits = httpx.Limits(max_connections=None)
    async with httpx.AsyncClient(follow_redirects=True, timeout=300, limits=limits) as client:
        replies = asyncio.gather(*map(client.get, addresses), return_exceptions=True)
        await asyncio.to_thread(meanwhile)
        return await replies


def test_what_is_promised_and_to_whom(services, builder, index):
    for version in ("1.0", "2.0", "3.0", "4.0", "5.0"):
        index.add(sdist("a", version), requires_python=">=4" if version == "5.0" else "")
    index.add(wheel("a", "2.0"))
    index.add(wheel("a", "1.0", tag="cp313-cp313-manylinux_2_17_x86_64", requires=["b"]))
    index.change("a", "4.0", yanked="broken")
    publish(services, wheel("a", "3.0"), source=sdist("a", "3.0"))
    builder.configure(private={"names": ["ours"]})
    url = start(builder)
    assert promised(url, "a") == ["1.0", "4.0"]
    assert files_of(url, "a")[f"a-4.0-{PROMISE}"]["yanked"] == "broken"
    assert promised(url, "a", headers=BOARD | {"User-Agent": agent(command=["pip", "install"])})
    for other in (agent(command=["lock"]), agent(cpu="armv6l"), agent(cpu="x86_64"), "poetry/2"):
        assert promised(url, "a", headers=BOARD | {"User-Agent": other}) == []
    assert "Requires-Dist: b" in httpx.get(f"{address(url, 'a')}.metadata").text
    static = "Metadata-Version: 2.2\nName: c\nVersion: 1.0\nRequires-Dist: d\n"
    index.add(archive("c", "1.0", {"PKG-INFO": static}))
    assert httpx.get(f"{address(url, 'c')}.metadata").text == static

    refused = [("a", "2.0"), ("a", "5.0"), ("a", "1.0.0"), ("ours", "1.0"), ("unknown", "1.0")]
    assert {httpx.get(address(url, *one)).status_code for one in refused} == {404}
    assert httpx.head(address(url, "a")).status_code == 200
    assert ask(url, "a", headers={"Sec-Fetch-Site": "cross-site"}) == 403
    assert not services.store.queue.everything() and "/simple/ours/" not in index.paths()


def test_a_stranger_learns_nothing_of_what_is_private(services, builder, index):
    index.add(sdist("tuned"))
    publish(services, "sensor", source=sdist("sensor"), private=True)
    builder.set_recipe("tuned", private=True)
    builder.configure(serve={"login": "pi:x"})
    url = start(builder)
    for method in ("GET", "POST"):
        replies = (httpx.request(method, address(url, n)) for n in ("sensor", "tuned", "unknown"))
        assert len({(one.status_code, one.text) for one in replies}) == 1
    assert (promised(url, "tuned"), promised(f"{url}private/", "tuned", auth=("pi", "x"))) == (
        [],
        ["1.0"],
    )


def test_waiting_clients_are_told_to_come_back_when_the_daemon_stops(services, builder, index):
    index.add(sdist("a"))
    url = start(builder)

    def stop():
        eventually(services.store.queue.everything)
        builder.processes[0].terminate()

    (reply,) = asyncio.run(fetch_all([address(url, "a")], stop))
    assert (reply.status_code, builder.processes[0].wait(60)) == (503, 0)
    assert "Retry-After" in reply.headers and "Traceback" not in builder.output


def test_an_error_of_ours_is_tried_again_for_a_later_request(services, builder, index):
    index.add(sdist("a"))
    url, db = start(builder), services.store.db
    fail(services, "a", "upstream", "error")
    db.run("UPDATE queue SET not_before = not_before + 3600")
    assert httpx.get(address(url, "a"), follow_redirects=True).status_code == 424
    db.run("UPDATE builds SET finished = finished - 61")
    ask(url, "a")
    assert services.store.queue.claim("test", ["trixie"]).job.name == "a"


def test_nothing_is_promised_unless_that_is_asked_for(builder, index):
    index.add(sdist("a"))
    url = builder.serve("run", "--watch", "b", "--list-upstream")
    assert (promised(url, "a"), httpx.get(address(url, "a")).status_code) == ([], 404)


def test_many_clients_cause_one_build_which_outlasts_a_kill(services, builder, index):
    index.add(sdist("a"))
    url, queue = start(builder, port := free_port()), services.store.queue

    def kill():
        eventually(queue.everything)
        builder.processes[0].kill()
        builder.processes[0].wait()

    assert isinstance(asyncio.run(fetch_all([address(url, "a")], kill))[0], httpx.TransportError)
    assert [(one.durable, one.priority) for one in queue.everything()] == [(True, REQUESTED)]
    start(builder, port)

    def build():
        assert httpx.get(f"{url}project/a/", timeout=60).status_code == 200
        end(services, "a", package=wheel("a"))

    replies = asyncio.run(fetch_all([address(url, "a")] * 200, build))
    assert {one.content for one in replies} == {services.store.wheels.all()[0].path.read_bytes()}
    assert (services.store.builds.ids(), queue.everything(), promised(url, "a")) == ([1], [], [])


def test_a_failure_is_named_and_not_built_again(services, builder, index):
    index.add(package := sdist("a"))
    url = start(builder)
    (reply,) = asyncio.run(fetch_all([address(url, "a")], lambda: end(services, "a")))
    assert (reply.status_code, str(reply.url)) == (424, f"{url}builds/1/compile-error")
    assert "It has a typo." in reply.text
    assert (
        httpx.get(reply.url, headers={"Accept": "text/html"}).next_request.url.path
        == "/builds/1.html"
    )
    assert httpx.get(address(url, "a"), follow_redirects=True).status_code == 424
    (entry,) = files_of(url, "a").values()
    assert "/builds/1/compile-error/" in entry["url"]
    assert httpx.get(entry["url"], follow_redirects=True).content == package[1]
    assert not services.store.queue.everything()


def test_the_operator_limits_who_what_and_how_much(services, builder, index):
    for name in ("a1", "a2", "a3", "b"):
        index.add(sdist(name))
    builder.configure(serve={"login": "pi:x"})
    url = start(builder, clients=["10.1.0.0/16", "Login"], projects=["a*"], daily_limit=2)
    inside = BOARD | {"X-Forwarded-For": "10.1.2.3"}  # as from a proxy on this machine
    assert (promised(url, "a1"), ask(url, "a1")) == ([], 403)
    assert (promised(url, "b", headers=inside), ask(url, "b", headers=inside)) == ([], 404)
    assert ask(f"{url}private/", "a1", auth=("pi", "x")) == ask(url, "a2", headers=inside) == 303
    assert (promised(url, "a3", headers=inside), ask(url, "a3", headers=inside)) == ([], 429)
    assert (promised(url, "a1", headers=inside), ask(url, "a1", headers=inside)) == (["1.0"], 303)
    assert len(services.store.queue.everything()) == 2


def test_what_was_asked_for_goes_first_and_stays_current_for_a_while(services, builder, index):
    for version in ("1.0", "2.0"):
        index.add(sdist("a", version))
    index.add(sdist("watched"))
    builder.configure(on_demand={"keep_current": "1h"}, watch={"interval": 0.3})
    url, store = builder.serve("run", "--on-demand", "--watch", "watched"), services.store

    def queued():
        return {str(one.job): one.priority for one in store.queue.everything()}

    def after_a_poll():
        for _ in range(2):
            last = store.state.get("last_poll")
            eventually(lambda: store.state.get("last_poll") != last)  # noqa: B023
        return queued()

    ask(url, "a")
    assert after_a_poll() == {"watched 1.0 (trixie)": NOTICED, "a 1.0 (trixie)": REQUESTED}
    ask(url, "watched")
    index.add(sdist("a", "3.0"))
    assert list(after_a_poll().values()) == [REQUESTED, REQUESTED, NOTICED]
    store.db.run("UPDATE kept_current SET asked = asked - 3601")
    after_a_poll()
    index.add(sdist("a", "4.0"))
    assert "a 4.0 (trixie)" not in after_a_poll()


def test_a_wheel_that_needs_libraries_is_bundled_first_if_it_can_be(services, builder, index):
    index.add(sdist("a"))
    publish(
        services, wheel("a", tag="cp313-cp313-linux_armv7l"), apt=["libffi8"], source=sdist("a")
    )
    url = start(builder)
    assert (promised(url, "a"), ask(url, "a")) == (["1.0"], 303)
    assert services.store.queue.everything()[0].job.is_self_contained
    end(services, "a")
    assert promised(url, "a") == []
    assert httpx.get(address(url, "a")).headers["Location"].endswith("-linux_armv7l.whl")


def test_a_running_log_is_shown_until_it_turns_private(services, builder, index):
    index.add(sdist("a"))
    url = start(builder)
    page = httpx.post(address(url, "a"), follow_redirects=True)
    log = builder.data / services.store.queue.everything()[0].log
    log.parent.mkdir(parents=True)
    log.write_text("<b>compiling</b>")
    assert "&lt;b&gt;compiling" in httpx.get(page.url).text
    log.write_text("builder: this build is private\nsecret")
    assert httpx.get(page.url).status_code == 404


@pytest.mark.slow
@pytest.mark.long
def test_a_board_with_no_compiler_installs_what_nobody_has_built(builder, index):
    index.add(c_sdist("fast", extension("fast")))
    index.add(sdist("app", requires=["fast"]))
    index.add(sdist("app", "2.0", requires=["nowhere"]))
    url = start(builder)
    pip, image, mounts = builder.board_with_pip("trixie")
    script = f"""{pip} install --timeout 600 --no-compile --target /tmp/x -i {url}simple/ app
        cd /tmp/x; python3 -c 'import app, fast; print(fast.answer())'"""
    assert on_board(image, script, mounts, network="host").endswith("\n42\n")
    assert [(one.name, one.version) for one in builder.store.wheels.all()] == [
        ("app", "1.0"),
        ("fast", "1.0"),
    ]


@pytest.mark.slow
def test_uv_says_what_this_index_goes_by(index, tmp_path):
    index.add(wheel("a"))
    tools.run("uv", "pip", "install", "--target", "x", "-i", index.url, "a", cwd=tmp_path)
    tools.run("uv", "pip", "compile", "-", "--no-cache", "-i", index.url, input="a", cwd=tmp_path)
    first, last = (client_of(index.requests[n][1]["User-Agent"]) for n in (0, -1))
    assert (first.only_installs, last.only_installs) == (True, False)
    assert (first.libc, first.implementation) == ("glibc", "CPython") and first.codename
