import httpx
import pytest

from builder import files
from tests.support.packages import sdist, wheel
from tests.support.running import no_docker, published_releases


@pytest.mark.parametrize("lack", ["Docker is not answering", "free"])
def test_building_pauses_without_docker_or_disk(builder, index, lack):
    index.add(sdist("app"))
    env = {"BUILDER_STORAGE_MIN_FREE": "9000TiB"} if lack == "free" else no_docker()
    for status in (3, 0):  # only the first night is news
        assert lack in builder("sweep", "--watch", "app", env=env, status=status).stdout
    status = builder.json("status")
    assert (status["queue"]["ready"], status["recent"]) == (1, [])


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
    assert "9.0" not in httpx.get(f"{url}bookworm/simple/secret/").text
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
