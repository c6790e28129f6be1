import httpx
import pytest

from builder import files
from tests.support.packages import sdist, wheel
from tests.support.running import no_docker, published_releases


@pytest.mark.parametrize("lack", ["Docker is not answering", "free"])
def test_building_pauses_without_docker_or_disk(builder, index, lack):
    index.add(sdist("app"))
    env = {"BUILDER_STORAGE_MIN_FREE": "9000TiB"} if lack == "free" else no_docker()
    nights = [builder("sweep", "--watch", "app", env=env, status=3) for _ in range(2)]
    assert lack in nights[0].stdout
    assert nights[1].stdout + nights[1].stderr == ""  # only the first night is news
    status = builder.json("status")
    assert (status["queue"]["ready"], status["recent"]) == (1, [])


def test_an_outage_of_upstream_is_printed_once_and_fails_every_night(builder, index):
    index.add(wheel("app"))
    builder.configure(upstream_attempts=1, watch={"projects": ["app"]})

    def night(fault, status):
        index.fault = lambda path: fault
        done = builder("sweep", status=status)
        return done.stdout + done.stderr

    said = [night(500, 3), night(500, 3), night(None, 0), night(500, 3)]
    assert ["answered 500" in text for text in said] == [True, False, False, True]
    assert said[1:3] == ["", ""]


@pytest.mark.slow
def test_sweeps(builder, index):
    index.add(sdist("good"))
    index.add(sdist("bad", code="sys.exit('no')"))
    builder.configure(watch={"projects": ["good", "bad", "slow"], "exclude": ["slow"]})
    with files.locked(builder.data / "run/sweep"):  # as if another were under way
        assert builder("sweep").stdout == ""
    assert index.paths() == []
    assert "1 built" in builder("sweep", status=1).stdout
    quiet = builder("sweep")
    assert quiet.stdout == ""
    assert builder.store.wheels.of_project("good")[0].verified

    index.add(sdist("slow", code="time.sleep(9999)"))
    assert "Out of time" in builder("sweep", "--exclude", "none", "--budget", "5s").stdout
    assert not builder.containers()
    assert "Nothing is watched" in builder("sweep", "--config", "/dev/null", status=2).stderr


@pytest.mark.slow
@pytest.mark.extended
def test_a_private_sdist_is_a_build_requirement_too(builder, index):
    index.add(wheel("secret", "9.0"))
    (builder.home / "sdists").mkdir()
    for name, data in (
        sdist("secret"),
        sdist("user", code="import secret; assert secret.VERSION == '1.0'", build=["secret"]),
    ):
        (builder.home / "sdists" / name).write_bytes(data)
    builder.configure(private={"folder": "sdists"})
    assert [result["status"] for result in builder.json("sweep")] == ["built", "built"]
    url = builder.serve("serve", "--list-upstream")
    assert "9.0" not in httpx.get(f"{url}trixie/simple/secret/").text
    assert not [path for path in index.paths() if "secret" in path]


@pytest.mark.slow
def test_what_a_watched_release_needs_is_built(builder, index):
    index.add(sdist("top"))
    index.add(wheel("top", requires=["middle", "ready"]))
    index.add(sdist("middle", requires=["bottom"]))
    index.add(sdist("bottom"))
    index.add(wheel("ready"))
    builder("sweep", "--watch", "top", "--with-deps")
    assert published_releases(builder) == ["bottom 1.0", "middle 1.0"]
