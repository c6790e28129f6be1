import json
import lzma
import re
import zipfile
from pathlib import Path

import httpx
import pytest

from builder.model.record import Record
from builder.model.target import shipped_targets
from builder.upstream.mirrors import default_mirror
from tests.support.packages import c_sdist, extension, sdist
from tests.support.running import no_docker, on_board, record_of
from tests.support.upstream import Server

pytestmark = pytest.mark.slow
SOURCE = extension(
    "fast", "return PyUnicode_FromString(yaml_get_version_string());", "#include <yaml.h>"
)


@pytest.fixture
def bundling(make_builder, tmp_path):
    """Reads the real index, which has auditwheel."""
    (tmp_path / "fast.toml").write_text('apt = ["libyaml-dev"]\napt_runtime = ["libmd0"]')
    return make_builder("home", recipes=[str(tmp_path / "fast.toml")])


def test_a_self_contained_wheel_stands_beside_the_plain_one(bundling):
    things = (c_sdist("fast", SOURCE, ["-lyaml"]), sdist("pure"), "-w", "house")
    results = bundling.build(*things, "--self-contained")
    result, house = results["fast"], bundling.home / "house"
    assert results["pure"]["wheel"].endswith("-any.whl")
    assert (result["tested"], result["apt_runtime"]) == ("import", ["libmd0"])  # opened by name
    name = Path(result["wheel"]).name
    assert name.startswith("fast-1.0-py3-none-manylinux")
    assert f"manylinux_{shipped_targets()['trixie'].glibc.replace('.', '_')}" not in name
    with zipfile.ZipFile(result["wheel"]) as wheel:
        licence = wheel.read("fast-1.0.dist-info/licenses/bundled/libyaml-0-2/copyright")
        sbom = json.loads(wheel.read("fast-1.0.dist-info/sboms/auditwheel.cdx.json"))
    assert b"Permission is hereby granted" in licence
    assert [one["name"] for one in sbom["components"]] == ["fast", "libyaml-0-2"]
    script = f"cd /tmp; python3 -m zipfile -e /house/{name} .; python3 -c 'import fast; print(fast.answer())'"
    assert on_board(bundling.image("trixie"), script, {"/house": house}).startswith("0.2.")

    plain = bundling.build(*things, env=no_docker() | {"BUILDER_SELF_CONTAINED": "false"}, status=3)
    assert plain["fast"]["apt_runtime"] == ["libmd0", "libyaml-0-2"]
    assert record_of(result).lock.bundling.plain_sha256 == plain["fast"]["sha256"]
    page = (bundling.data / "private/trixie/simple/fast/index.html").read_text()
    assert name in page
    assert "fast-1.0-py3-none-linux_armv7l.whl" in page
    assert bundling.build(*things, "--self-contained", env=no_docker())["fast"]["reused"]
    assert bundling.json("verify", name)[0]["verified"]


@pytest.mark.extended
def test_glib_is_bundled_only_without_gobject(bundling, tmp_path):
    things = []
    for name, library, function in (
        ("alone", "glib", "g_get_real_time"),
        ("objects", "gobject", "g_type_init"),
    ):
        (tmp_path / f"{name}.toml").write_text('apt = ["libglib2.0-0t64"]')
        source = extension(name, f"{function}(); Py_RETURN_NONE;", f"void {function}(void);")
        things.append(c_sdist(name, source, [f"-l:lib{library}-2.0.so.0"]))
    bundling.configure(recipes=[str(tmp_path)])
    results = bundling.build(*things, "--self-contained")
    assert results["alone"]["apt_runtime"] == []
    assert results["objects"]["apt_runtime"] == ["libglib2.0-0t64"]
    assert not any(".libs" in path for path in record_of(results["objects"]).files)


def test_a_sweep_makes_new_wheels_self_contained_and_follows_their_libraries(bundling):
    (bundling.home / "private").mkdir()
    name, data = c_sdist("fast", SOURCE, ["-lyaml"])
    (bundling.home / "private" / name).write_bytes(data)
    bundling.configure(private={"folder": "private"}, self_contained=True)
    bundling("sweep")
    plain, bundled = bundling.store.wheels.of_project("fast")
    assert bundled.bundled_from == plain.sha256
    assert (plain.build_tag, bundled.build_tag) == (None, None)

    # Its record is made to say that it has an earlier version, as it would a month later.
    text = re.sub(r'("libyaml-0-2",\s*"version": ")', r"\g<1>0~", bundled.record_path.read_text())
    bundling.store.records.replace(bundled, Record.model_validate_json(text))
    bundling("sweep", env=no_docker(), status=3)
    assert [one.job.is_self_contained for one in bundling.store.queue.everything()] == [True]


OPENSSL = extension(
    "tls", "return PyUnicode_FromString(OpenSSL_version(0));", "#include <openssl/crypto.h>"
)


def carried_openssl(builder, result):
    """The version that a wheel's own copy reports, and that of the security suite's package."""
    target, mirror = result["target"], default_mirror().removesuffix("/") + "-security"
    script = "cd /tmp; python3 -m zipfile -e /w .; python3 -c 'import tls; print(tls.answer())'"
    carried = on_board(builder.image(target), script, {"/w": result["wheel"]}).split()[1]
    assert any(re.search(r"\.libs/libcrypto-", path) for path in record_of(result).files)
    url = f"{mirror}/dists/{target}-security/main/binary-armhf/Packages.xz"
    listed = lzma.decompress(httpx.get(url).content).decode()
    return carried, re.search(r"^Package: libssl-dev\n(?:.+\n)*?Version: ([\d.]+)", listed, re.M)[1]


@pytest.fixture
def tls(bundling, tmp_path):
    (tmp_path / "tls.toml").write_text('apt = ["libssl-dev"]')
    bundling.configure(recipes=[str(tmp_path / "tls.toml")], self_contained=True)
    return c_sdist("tls", OPENSSL, ["-lcrypto"])


@pytest.mark.extended
@pytest.mark.parametrize(("target", "noticer"), [("bookworm", "build"), ("trixie", "sweep")])
def test_a_wheel_is_bundled_again_after_a_security_update(bundling, tls, target, noticer):
    bundling.configure(targets=[target])
    with Server() as no_updates:
        no_updates.answer = lambda handler: (404, {}, b"")
        before = bundling.build(tls, env={"BUILDER_DEBIAN_SECURITY_MIRROR": no_updates.root})["tls"]
    assert "no security updates" in before["warnings"][-1]
    old, current = carried_openssl(bundling, before)
    assert old != current
    if noticer == "sweep":
        bundling(
            "sweep",
            "--watch",
            "nothing",
            "--exclude",
            "nothing",
            env={"BUILDER_WATCH_REVERIFY": "0"},
        )
    after = bundling.build(tls, "-w", "house")["tls"]
    assert after.get("reused", False) == (noticer == "sweep")
    assert carried_openssl(bundling, after) == (current, current)
    assert len(bundling.store.wheels.all()) == 3  # nothing was compiled again
    for result in (before, after):
        assert bundling.json("verify", result["wheel"], "--no-accel")[0]["verified"]
