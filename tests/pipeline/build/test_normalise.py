import time
import zipfile
from pathlib import Path

import pytest

from tests.support.packages import EPOCH, c_sdist, extension, sdist
from tests.support.running import record_of

pytestmark = pytest.mark.slow

LINKED_OUTPUT = """
    os.symlink("/etc/passwd", os.path.join(directory, "linked-1.0-py3-none-any.whl"))
    return "linked-1.0-py3-none-any.whl"
"""


def test_bad_wheels_are_refused(builder):
    """tests/wheels has each fault that the audit finds."""
    cases = {
        "thief": (sdist("thief", code="name = 'requests'"), "wrong-wheel", ""),
        "linked": (sdist("linked", code=LINKED_OUTPUT), "wrong-wheel", ""),
        "dated": (
            c_sdist("dated", "long time(long *); long now(void) { return time(0); }"),
            "wrong-wheel",
            "calls the 32-bit time",
        ),
        "dangling": (
            c_sdist(
                "dangling", extension("dangling", "return nowhere();", "PyObject *nowhere(void);")
            ),
            "import-error",
            "undefined symbol: nowhere",
        ),
    }
    # Only its wheel says so, and pip is not left to find that out.
    newer = sdist("newer", metadata="Requires-Python: >=4\n")
    results = builder.build(newer, *(case[0] for case in cases.values()), status=1)
    assert results["newer"]["cause"] == "requires-python"
    assert "Preparing metadata" not in Path(results["newer"]["log"]).read_text()
    for name, (_, cause, said) in cases.items():
        assert (results[name]["status"], results[name]["cause"]) == ("failed", cause), results[name]
        assert said in results[name]["detail"]
    assert not list(builder.data.rglob("*.whl"))


@pytest.mark.extended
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
        files["libn.so"], tag = open("n.so", "rb").read(), "py3-none-any"
    """
    package = c_sdist("tidy", extension("tidy"), code=code)
    first = make_builder("one", index, build_twice=True).build(package)["tidy"]
    second = make_builder("two with spaces", index).build(
        package, umask=0o077, env={"TZ": "Asia/Tokyo"}
    )["tidy"]
    assert first["sha256"] == second["sha256"]
    assert record_of(first).lock == record_of(second).lock
    assert first["wheel"].endswith("-cp313-cp313-linux_armv7l.whl")  # though it claimed to be pure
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
