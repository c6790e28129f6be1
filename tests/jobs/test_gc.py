import threading

from builder.upstream.cache import Cache
from tests.support.packages import sdist
from tests.support.published import listed, publish
from tests.support.running import eventually


def test_gc_keeps_to_the_limits_and_spares_wheels(services, builder):
    old, new = (publish(services, name, log="x" * 1000) for name in "ab")
    cached = services.cache.put([b"y" * 1000], {}, "a test")
    builder.configure(storage={"logs": 1500, "cache": 10, "images": "1TiB"})
    builder("gc")
    assert [path.exists() for path in (old.log_path, new.log_path, cached)] == [False, True, False]
    assert not (builder.data / f"index/logs/{old.id}.txt").exists()
    assert len(listed(builder)) == 1


def test_gc_spares_what_a_build_of_another_data_directory_has_used(
    builder, make_builder, index, tmp_path
):
    """The build has its sdist, and waits for the page of a requirement."""
    index.add(sdist("a", build=["tool"]))
    go_on = threading.Event()
    index.fault = lambda path: None if path != "/simple/tool/" or go_on.wait(60) else 500
    cache = tmp_path / "cache"
    unused = Cache(cache).put([b"unused"], {}, "a test")
    builder.configure(cache_dir=str(cache))
    build = builder.start("build", "a")
    eventually(lambda: "/simple/tool/" in index.paths())
    other = make_builder("other", cache_dir=str(cache), storage={"cache": 0, "images": "1TiB"})
    other("gc")
    assert (unused.exists(), len(list(cache.glob("files/*/*")))) == (False, 1)
    go_on.set()
    build.wait(120)
    other("gc")
    assert not list(cache.glob("files/*/*"))
