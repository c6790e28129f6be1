from tests.support.published import listed, publish


def test_gc_keeps_to_the_limits_and_spares_wheels(services, builder):
    old, new = (publish(services, name, log="x" * 1000) for name in "ab")
    cached = services.context.cache.put([b"y" * 1000], {}, "a test")
    services.context.process.close()
    builder.configure(storage={"logs": 1500, "cache": 10, "images": "1TiB"})
    builder("gc")
    assert [path.exists() for path in (old.log_path, new.log_path, cached)] == [False, True, False]
    assert not (builder.data / f"index/logs/{old.id}.txt").exists()
    assert len(listed(builder)) == 1
