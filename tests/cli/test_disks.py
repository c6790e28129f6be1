"""Data directories on real read-only and full disks, each mounted for one command alone."""

import random
import shlex

import httpx
import pytest

from builder import files
from tests.support.packages import archive
from tests.support.published import publish
from tests.support.running import no_docker


def with_mount(builder, script):
    """The same builder, whose commands run after a script that has mounts of its own."""
    wrapper = builder.home / "python"
    inner = shlex.quote(f'{script} && exec {shlex.quote(builder.python)} "$@"')
    files.write(wrapper, f'#!/bin/sh\nexec unshare --map-root-user --mount sh -c {inner} sh "$@"\n')
    wrapper.chmod(0o755)
    builder.python = wrapper
    return builder


@pytest.mark.long
@pytest.mark.parametrize("has_writer", [False, True])
def test_a_read_only_data_directory_can_be_read_and_served(services, builder, has_writer):
    publish(services, "a")
    services.site.refresh_overview()
    if not has_writer:
        services.store.db.close()
    with_mount(builder, "mount --bind -o ro data data")
    assert builder.json("status")["wheels"] == 1
    assert "a line of log" in builder("logs", "a").stdout
    url = builder.serve("serve", "--list-upstream")
    assert httpx.get(f"{url}trixie/simple/a/a-1.0-py3-none-any.whl").status_code == 200
    publish(services, "b")
    assert "b-1.0" in httpx.get(f"{url}trixie/simple/b/").text
    assert (
        f"Cannot use {builder.data} as the data directory" in builder("build", "a", status=2).stderr
    )


@pytest.mark.parametrize("size", ["64k", "1m"])
def test_a_full_disk_is_named(builder, tmp_path, size):
    builder.configure(cache_dir=str(tmp_path / "cache"))
    large = builder.save(archive("a", "1.0", {"data": random.Random(0).randbytes(2 << 20).hex()}))
    with_mount(builder, f"mkdir -p data && mount -t tmpfs -o size={size} none data")
    said = builder("build", large, env=no_docker(), status=3).stderr
    assert f"Cannot use {builder.data}/" in said and "No space left on device" in said
