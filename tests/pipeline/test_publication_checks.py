import shutil
import time
import zipfile
from pathlib import Path

import docker

from builder.model import Lock, Provenance, Record
from builder.sandbox.images import tag_of
from tests.support.packages import EPOCH, c_sdist, elf_header, extension, sdist
from tests.support.running import PROJECT
from tests.support.upstream import Server

SYMLINK = """
    member = zipfile.ZipInfo("passwd")
    member.external_attr = 0o120777 << 16
    files[member] = "/etc/passwd"
"""
LINKED_OUTPUT = """
    os.symlink("/etc/passwd", os.path.join(directory, "linked-1.0-py3-none-any.whl"))
    return "linked-1.0-py3-none-any.whl"
"""


def record_of(result):
    return Record.model_validate_json(Path(result["record"]).read_text())


def test_bad_wheels_are_refused(builder):
    cases = {
        "thief": (sdist("thief", code="name = 'requests'"), "wrong-wheel", ""),
        "intel": (sdist("intel", code=f"files['x.so'] = {elf_header(3)!r}"), "wrong-wheel", "x86"),
        "hollow": (sdist("hollow", code="files = {}"), "wrong-wheel", "empty"),
        "bomb": (sdist("bomb", code="files['x'] = bytes(70 << 20)"), "wrong-wheel", "zip bomb"),
        "symlink": (sdist("symlink", code=SYMLINK), "wrong-wheel", "symlink"),
        "linked": (sdist("linked", code=LINKED_OUTPUT), "wrong-wheel", ""),
        "dangling": (
            c_sdist(
                "dangling", extension("dangling", "return nowhere();", "PyObject *nowhere(void);")
            ),
            "import-error",
            "undefined symbol: nowhere",
        ),
    }
    results = builder.build(*(case[0] for case in cases.values()), status=1)
    for name, (_, cause, said) in cases.items():
        assert (results[name]["status"], results[name]["cause"]) == ("failed", cause), results[name]
        assert said in results[name]["detail"]
    assert not list(builder.data.rglob("*.whl"))


def test_a_module_that_wants_a_pi_is_published_with_a_note(real):
    result = real.build("RPi.GPIO==0.7.1")["rpi-gpio"]
    assert "only be run on a Raspberry Pi" in result["warnings"][0]


def test_wheels_are_normalised_whatever_the_host(make_builder, index, tmp_path):
    code = """
        import random, tempfile
        folder = tempfile.mkdtemp()
        for letter in random.sample("abcdefgh", 8):
            open(os.path.join(folder, letter), "w").close()
            files[letter + ".txt"] = ""
        files["seen.txt"] = repr([folder, os.listdir(folder), set("abcdefgh"), os.stat(folder + "/a").st_mode])
        subprocess.run("echo 'nop' | as -g -o n.o && gcc -shared n.o -o n.so", shell=True, check=True)
        files["libn.so"] = open("n.so", "rb").read()
    """
    package = c_sdist("tidy", extension("tidy"), code=code)
    first = make_builder("one", index, build_twice=True).build(package)["tidy"]
    second = make_builder("two with spaces", index).build(
        package, umask=0o077, env={"TZ": "Asia/Tokyo"}
    )["tidy"]
    assert first["sha256"] == second["sha256"]
    assert record_of(first).lock == record_of(second).lock
    members = zipfile.ZipFile(first["wheel"]).infolist()
    assert members[-1].filename.endswith("RECORD")
    assert {(m.date_time, m.external_attr >> 16) for m in members} == {
        (time.gmtime(EPOCH)[:6], 0o100644)
    }
    assert not [
        name
        for sections in record_of(first).sections.values()
        for name in sections
        if "debug" in name
    ]
    assert record_of(first).built_twice


def test_verify_names_the_files_and_sections_that_differ(builder):
    code = "files['noise.bin'] = os.urandom(8)"
    source = extension("dice", "return PyUnicode_FromString(ROLL);", '#include "roll.h"')
    name, data = c_sdist(
        "dice",
        source,
        code=code,
        before="open('roll.h', 'w').write('#define ROLL \"%s\"' % os.urandom(8).hex())",
    )
    first = builder.build((name, data))["dice"]
    (result,) = builder.json("verify", "dice", status=1)
    assert [(one["path"], one["sections"]) for one in result["differences"]] == [
        ("dice.so", [".rodata"]),
        ("noise.bin", []),
    ]
    assert "trying again with emulated compilers" in Path(result["log"]).read_text()
    assert "a rebuild differed" in (builder.data / "index/project/dice/index.html").read_text()
    forced = builder.build((name, data), "--force")["dice"]
    assert Path(forced["wheel"]).name == "dice-1.0-1-py3-none-linux_armv7l.whl"
    assert Path(first["wheel"]).exists()
    twice = builder.build(sdist("coin", code=code), status=1, env={"BUILDER_BUILD_TWICE": "1"})[
        "coin"
    ]
    assert twice["cause"] == "not-reproducible"
    assert "noise.bin" in twice["detail"]


def test_verify_from_a_record_when_the_mirror_has_dropped_a_package(
    builder, make_builder, index, tmp_path
):
    (builder.home / "kept.toml").write_text('apt = ["ed"]')
    builder.configure(recipes=["kept.toml"])
    index.add(sdist("kept", code="files['ed.txt'] = subprocess.check_output(['ed', '--version'])"))
    result = builder.build("kept")["kept"]
    lock = record_of(result).lock
    (deb,) = lock.layers[-1]
    alone = shutil.copy(result["record"], tmp_path / "record.json")
    docker.from_env().images.remove(tag_of(lock.target, lock.layers))
    with Server() as mirror:
        mirror.answer = lambda handler: (404, {}, b"")
        cache = builder.partial_cache(deb.sha256)
        stranger = make_builder("stranger", index, debian_mirror=mirror.root, cache_dir=str(cache))
        (lacking,) = stranger.json("verify", alone, status=1)
        assert f"ed {deb.version}" in lacking["missing_inputs"][0]
        served = builder.serve("serve") + f"bookworm/simple/kept/{Path(result['record']).name}"
        assert stranger.json("verify", served)[0]["verified"]
    assert stranger.json("verify", alone, "--no-accel")[0]["sha256"] == result["sha256"]
    assert not (stranger.data / "builder.db").exists()
    builder("verify", result["record"])
    assert "verified" in (builder.data / "index/project/kept/index.html").read_text()


def test_the_documented_record_has_every_field():
    page = (PROJECT / "docs/records.md").read_text()
    for model in (Record, Lock, Provenance):
        assert not [name for name in model.model_fields if f"`{name}`" not in page]
