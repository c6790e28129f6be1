from builder.jobs.services import open_services
from tests.support.packages import wheel
from tests.support.published import fail, listed, publish


def mentions(folder, text):
    return [path for path in folder.rglob("*") if path.is_file() and text in path.read_bytes()]


def test_remove_asks_first(services, builder):
    publish(services, "a")
    assert "Give --yes" in builder("remove", "a", status=2, input="").stderr
    assert "a-1.0-py3-none-any.whl" in builder("remove", "a", status=1, input="n\n").stderr
    assert listed(builder)
    builder("remove", "a", input="Y\n")
    assert builder.json("status")["wheels"] == 0


def test_nothing_of_a_removed_wheel_is_left_and_its_name_is_not_used_again(services, builder):
    store, cache = services.store, services.cache
    sources = {name: (f"{name}.tar.gz", text) for name, text in (("a", b"hunter2"), ("b", b"b's"))}
    for _, data in sources.values():
        path = cache.put([data], {}, "")
        store.inputs.keep({path.name: lambda path=path: path})
    fail(services, "a", "unknown", detail="hunter2", log="hunter2\n")
    publish(
        services, wheel("a", metadata="Summary: hunter2\n"), source=sources["a"], log="hunter2\n"
    )
    publish(services, "b", source=sources["b"])
    services.site.refresh_overview()
    builder("remove", "a-1.0-py3-none-any.whl", "--yes")
    assert mentions(builder.data, b"hunter2") == mentions(cache.root, b"hunter2") == []
    assert not list(builder.data.glob("**/a-1.0*"))
    assert len(store.inputs.digests()) == len(listed(builder, "b")) == 1
    assert builder.json("check") == []

    store.db.close()
    (builder.data / "builder.db").unlink()
    builder("check", "--repair")
    with open_services(builder.settings) as fresh:
        publish(fresh, wheel("a", files={"a.py": "fixed"}))
    assert [file["filename"] for file in listed(builder)] == ["a-1.0-1-py3-none-any.whl"]


def test_one_of_a_releases_wheels_can_be_removed(services, builder):
    publish(services, "a")
    publish(services, wheel("a", files={"a.py": "bad"}))
    builder("remove", "a-1.0-1-py3-none-any.whl", "-y")
    assert builder.build("a==1.0")["a"]["wheel"].endswith("a-1.0-py3-none-any.whl")
    assert builder.json("check") == []
