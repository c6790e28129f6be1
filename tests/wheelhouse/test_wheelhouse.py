import hashlib
import json
import shutil
import zipfile
from pathlib import Path

import docker
import pytest

from builder import files
from tests.support.packages import c_sdist, extension, sdist, wheel
from tests.support.published import damage
from tests.support.running import free_port, on_board, record_of, remove_images

FLAGS = ("-r", "r.txt", "--with-deps", "-w", "house")


@pytest.fixture
def app(index):
    index.add(wheel("app", requires=["lib", "win; os_name == 'nt'"]))
    index.add(sdist("lib", requires=["deep"]))  # which only the sandbox can tell
    index.add(wheel("deep"))
    index.add(wheel("other"))


def snapshot(folder):
    return {path.name: path.stat().st_mtime_ns for path in folder.iterdir()}


@pytest.mark.slow
def test_a_wheelhouse_installs_offline_and_changes_only_what_changed(builder, index, app):
    source = extension("fast", "return PyLong_FromLong(ffi_type_sint.size);", "#include <ffi.h>")
    index.add(c_sdist("fast", source, ["-lffi"]))
    index.add(wheel("other", "2.0", {"other.py": "import ctypes; ctypes.CDLL('libpopt.so.0')"}))
    builder.set_recipe("deep", apt_runtime=["libyaml-0-2"])
    (builder.home / "r.txt").write_text("app\nfast\nother\n")
    house = builder.home / "house"
    house.mkdir()
    (house / "mine-1.0-py3-none-any.whl").write_text("not builder's")
    results = builder.build(*FLAGS)
    assert {name for name, result in results.items() if result["status"] == "built"} == {
        "fast",
        "lib",
    }
    assert (house / "apt-packages.txt").read_text() == "libffi8\nlibpopt0\nlibyaml-0-2\n"
    assert (results["other"]["tested"], results["other"]["apt_runtime"]) == ("import", ["libpopt0"])
    assert (house / Path(results["fast"]["record"]).name).exists()
    script = """
        sh /house/install.sh /tmp/venv
        /tmp/venv/bin/python -c 'import app, deep, fast, other; print("size", fast.answer())'
    """
    assert "size 4" in on_board(builder.image("trixie"), script, {"/house": house})

    before, no_docker = snapshot(house), {"DOCKER_HOST": f"tcp://127.0.0.1:{free_port()}"}
    builder.build(*FLAGS, env=no_docker)
    assert snapshot(house) == before
    builder.build(
        *FLAGS[:-1], "fresh", env=no_docker
    )  # as in CI, with only data and cache restored
    (builder.home / "r.txt").write_text("app\nfast\n")
    assert "  removed debs/libpopt0 1." in (said := builder("build", *FLAGS).stdout)
    assert "  removed other 2.0\n" in said
    after = snapshot(house)
    assert before.keys() - after.keys() == {"other-2.0-py3-none-any.whl"}
    assert all(after[name] == before[name] for name in after if name.endswith(".whl"))


@pytest.mark.slow
def test_a_dry_run_is_the_same_however_the_file_was_saved(builder, app):
    plans = []
    for encoding, text in (
        ("utf-8", "app\nnothing\n"),
        ("utf-16", "# ours\r\n\r\nApp  # main\r\nnothing"),
    ):
        (builder.home / "r.txt").write_text(text, encoding)
        plans.append(builder.json("build", *FLAGS, "--dry-run", status=1))
    assert plans[0] == plans[1]
    assert [(row["action"], row["name"]) for row in plans[0]] == [
        ("download", "app"),
        ("download", "deep"),
        ("build", "lib"),
        ("impossible", "nothing"),
    ]
    assert plans[0][1]["needed_by"] == ["app", "app 1.0", "lib 1.0"]
    assert not (builder.home / "house").exists()
    assert builder.json("status")["recent"] == []


@pytest.mark.slow
def test_failures_name_their_chain_and_the_rest_is_built(builder, index, app):
    index.add(wheel("fragile", requires=["broken"]))
    index.add(sdist("broken", code="sys.exit('no')"))
    index.add(wheel("picky", requires=["other>5"]))
    right = hashlib.sha256(index.files["deep-1.0-py3-none-any.whl"]).hexdigest()
    lines = [
        "app",
        "fragile",
        "picky",
        f"other --hash=sha256:{'0' * 64}",
        f"deep==1.0 --hash=sha256:{right}",
    ]
    (builder.home / "r.txt").write_text("\n".join(lines))
    said = builder("build", *FLAGS, status=1).stdout
    assert "needed by fragile (r.txt:2) -> fragile 1.0" in said
    assert "picky (r.txt:3) -> picky 1.0 -> other>5" in said
    assert "given hashes" in said
    assert (builder.home / "house/lib-1.0-py3-none-any.whl").exists()


def test_someone_elses_requirements_file_is_never_overwritten(builder):
    (builder.home / "requirements.txt").write_text("app\n")
    assert (
        "would be overwritten"
        in builder("build", "-r", "requirements.txt", "-w", ".", status=2).stderr
    )


@pytest.mark.slow
@pytest.mark.extended
def test_a_target_from_the_users_own_image(builder, index):
    # Debian's Python, moved to /opt with its headers, the way python:slim has one in /usr/local.
    script = """
        mkdir -p /opt/py/bin /opt/py/lib /opt/py/include
        cp /usr/bin/python3.13 /opt/py/bin/python3
        cp -a /usr/lib/python3.13 /opt/py/lib/
        cp -a /usr/include/python3.13 /opt/py/include/
        rm /usr/bin/python3 /usr/bin/python3.13
    """
    on_board(builder.image("trixie", "libpython3.13-dev"), script, commit="builder-test-own:1")
    builder.configure(
        targets=["own"],
        target={"own": {"image": "builder-test-own:1", "python": "/opt/py/bin/python3"}},
    )
    try:
        index.add(
            c_sdist(
                "mine",
                extension("mine"),
                before="assert sys.base_prefix == '/opt/py', sys.base_prefix",
            )
        )
        result = builder.build("mine", "--with-deps", "-w", "house")["mine"]
        target = json.loads(Path(result["record"]).read_text())["lock"]["target"]
        assert (target["image"], target["suite"]) == ("builder-test-own:1", "trixie")
        assert target["image_id"].startswith("sha256:")
        assert (builder.data / "index/own/simple/mine/index.html").exists()
        builder("verify", "mine")
    finally:
        remove_images("own")
        docker.from_env().images.remove("builder-test-own:1")
    assert "docker load" in builder("verify", "mine", status=3).stderr


@pytest.mark.slow
def test_a_wheel_stands_for_one_sdist_and_is_checked_before_it_is_shipped(builder, index):
    def build(name):
        return sdist("x", code=f"files['from.txt'] = {name!r}")

    def shipped(package):
        digest = hashlib.sha256(package[1]).hexdigest()
        (builder.home / "r.txt").write_text(f"x==1.0 --hash=sha256:{digest}")
        shutil.rmtree(builder.home / "house", ignore_errors=True)
        builder.build("-r", "r.txt", "-w", "house")
        (path,) = (builder.home / "house").glob("*.whl")
        return zipfile.ZipFile(path).read("from.txt").decode()

    upstreams, second = build("upstream"), ("x-1.0.tgz", build("second")[1])
    index.add(upstreams)
    index.add(second)
    builder.build(build("patched"))
    assert shipped(second) == "second"
    plain = builder.build("x==1.0")["x"]
    assert zipfile.ZipFile(plain["wheel"]).read("from.txt") == b"upstream"

    untagged = record_of(plain).untagged_sha256
    for copy in (Path(plain["wheel"]), builder.store.inputs.path(untagged)):
        damage(copy)
    assert shipped(upstreams) == "upstream"
    assert files.sha256(Path(plain["wheel"])) == plain["sha256"]
    assert len(builder.store.wheels.of_project("x")) == 3


@pytest.mark.slow
@pytest.mark.extended
def test_a_test_command_runs_once_with_the_whole_wheelhouse(builder, index):
    script = {
        "app.py": "import lib\ndef main(): print('started', lib.VERSION)",
        "app-1.0.dist-info/entry_points.txt": "[console_scripts]\nmyapp = app:main",
    }
    index.add(wheel("app", files=script, requires=["lib"]))
    index.add(sdist("lib"))
    index.add(wheel("checker"))
    (builder.home / "r.txt").write_text("app")
    flags = (*FLAGS, "--test-requires", "checker", "--test-command")
    failed = builder.build(*flags, "myapp && exit 7", status=1)
    assert [name for name, one in failed.items() if one["cause"] == "tests-failed"] == [
        "wheelhouse"
    ]
    assert "exit status 7: started 1.0" in failed["wheelhouse"]["detail"]
    assert not (builder.home / "house").exists()
    passed = builder.build(*flags, "myapp && python -c 'import checker'")
    assert (passed["lib"]["tested"], passed["wheelhouse"]["tested"]) == ("import", "tests")
    assert sorted(path.name[:3] for path in (builder.home / "house").glob("*.whl")) == [
        "app",
        "lib",
    ]


@pytest.mark.slow
@pytest.mark.extended
def test_a_wheelhouse_installs_where_the_kernel_says_aarch64(builder, index):
    index.add(wheel("orm", requires=["threads; platform_machine == 'aarch64'"]))
    index.add(wheel("threads"))
    index.add(wheel("threads", "2.0"))
    index.add(wheel("greedy", requires=["gpu; platform_machine != 'armv7l'"]))
    (builder.home / "r.txt").write_text("orm\nthreads==1.0; platform_machine == 'aarch64'")
    builder.build(*FLAGS)
    pip, image, mounts = builder.board_with_pip("trixie")
    script = f"""
        echo 'import platform; platform.machine = lambda: "aarch64"' >/tmp/sitecustomize.py
        cd /house
        PYTHONPATH=/tmp {pip} install --no-compile --target /tmp/x --no-index --find-links . --require-hashes -r requirements.txt
    """
    mounts["/house"] = builder.home / "house"
    assert "Successfully installed orm-1.0 threads-1.0" in on_board(image, script, mounts)

    (builder.home / "r.txt").write_text("greedy")
    done = builder("build", *FLAGS)
    assert "only with --no-deps: greedy (r.txt:1) -> greedy 1.0 -> gpu" in done.stderr
    assert "--no-deps" in (builder.home / "house/install.sh").read_text()


@pytest.mark.slow
@pytest.mark.extended
def test_a_requirement_by_address_is_met_only_by_what_the_user_supplies(builder, index):
    app = builder.save(sdist("app", requires=["lib @ file:///nowhere/lib"]))
    index.add(wheel("lib"))
    flags = ("--with-deps", "-w", "house")
    assert "only if you list that URL" in builder("build", app, *flags, status=1).stdout
    builder("build", app, builder.save(sdist("lib")), *flags)
    assert "--no-deps" in (builder.home / "house/install.sh").read_text()
