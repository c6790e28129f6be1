"""C++ on a system whose libraries lay out shared_ptr as 32-bit Raspberry Pi OS does."""

import zipfile

import pytest

from builder.diagnose.lock_policy import first_name, shares_with_runtime
from builder.wheels.symbols import Symbols
from tests.support.apt_repository import AptRepository
from tests.support.packages import c_sdist, extension, sdist
from tests.support.running import on_board, record_of

HEADER = """#include <memory>
namespace hat { struct Pins { std::shared_ptr<int> count; }; Pins open(); }
"""
# libstdc++ takes its policy from this macro, which Raspberry Pi OS does not define.
LIBRARY = """#include <bits/c++config.h>
#ifdef ARMV6
#undef _GLIBCXX_HAVE_ATOMIC_LOCK_POLICY
#endif
#include "hat.h"
hat::Pins hat::open() { return {std::make_shared<int>(40)}; }
"""
MAKE_LIBRARIES = """
for kind, flags in (("debian", []), ("armv6", ["-DARMV6"])):
    subprocess.run(["g++", "-shared", "-fPIC", "-Wl,-soname,libhat.so.1", *flags, "hat.cc"], check=True)
    files["a/" + kind] = open("a.out", "rb").read().hex()
"""
USER = extension(
    "user",
    "auto pins = hat::open(), copy = pins; return PyLong_FromLong(*pins.count + copy.count.use_count());",
    "#include <hat.h>",
)
FOLDER = "usr/lib/arm-linux-gnueabihf"


@pytest.mark.parametrize(
    ("symbol", "name", "is_shared"),
    [
        ("_ZN4YAML4LoadEPKc", "YAML", False),
        ("_ZNK3hat4Pins4sizeEv", "hat", False),
        ("_ZTVN3hat4PinsE", "hat", False),
        ("_ZN5boost6python4evalEv", "boost/python", False),
        ("_Z4openv", "open", False),
        ("_ZTVN10__cxxabiv117__class_type_infoE", "", False),
        ("_ZNSt10filesystem6statusERKNS_7__cxx114pathE", "", False),
        ("_ZNSt10filesystem7__cxx1118directory_iteratorppEv", "", True),
        ("_ZNSt12__shared_ptrINSt10filesystem4_DirELN9__gnu_cxx12_Lock_policyE2EEC1Ev", "", True),
        ("_ZNSt13__future_base13_State_baseV211_Make_ready6_M_setEv", "", True),
        ("malloc", "", False),
    ],
)
def test_what_a_symbol_tells(symbol, name, is_shared):
    assert first_name(symbol) == name
    assert shares_with_runtime(Symbols(imports=frozenset([symbol]))) == is_shared


@pytest.mark.slow
def test_code_that_shares_pointers_with_libstdcxx_gets_its_own_copy(builder):
    body = 'long n = 0; for (auto &_ : std::filesystem::directory_iterator("/")) n++; return PyLong_FromLong(n);'
    package = c_sdist(
        "lister",
        extension("lister", body, "#include <filesystem>"),
        code='subprocess.run(["g++", "-c", "part.cc"], check=True)',
        files={"part.cc": "int part;"},
        compiler="g++",
    )
    record = record_of(builder.build(package)["lister"])
    assert record.repairs == ("link libstdc++ statically, for Raspberry Pi OS",)
    assert (record.tested, record.apt_runtime) == ("import", ())
    assert "Compiles reused from an earlier build: 1" in builder("logs", "lister").stdout


@pytest.mark.slow
@pytest.mark.extended
def test_code_that_shares_pointers_with_a_library_carries_it(real, tmp_path):
    maker = sdist("a", code=MAKE_LIBRARIES, files={"hat.h": HEADER, "hat.cc": LIBRARY})
    with zipfile.ZipFile(real.build(maker)["a"]["wheel"]) as made:
        debian, armv6 = (bytes.fromhex(made.read(f"a/{n}").decode()) for n in ("debian", "armv6"))
    (other := tmp_path / "libhat.so.1").write_bytes(armv6)
    package = c_sdist("user", USER, ["-l:libhat.so.1"], compiler="g++")

    def on_armv6_system(result):
        script = "cd /tmp; python3 -m zipfile -e /w.whl .; timeout 20 python3 -c 'import user; print(user.answer())' || true"
        mounts = {"/w.whl": result["wheel"], f"/{FOLDER}/libhat.so.1": other}
        return on_board(real.image("trixie", "libstdc++6"), script, mounts).strip()

    with AptRepository(tmp_path / "apt") as repository:

        def build(library, version, status=0, **keys):
            contents = {f"{FOLDER}/libhat.so.1": library}
            repository.add("libhat1", contents, version, ["libstdc++6"])
            repository.add("libhat-dev", {"usr/include/hat.h": HEADER}, version, ["libhat1"])
            real.set_recipe("user", apt=["libhat-dev"], **keys)
            return real.build(package, "--force", status=status)["user"]

        real.configure(apt_repositories=repository.setting())
        assert on_armv6_system(build(debian, "1", without=["raspberry-pi-os"])) != "42"
        safe = build(debian, "1")
        assert "manylinux" in safe["wheel"] and "libhat1" not in safe["apt_runtime"]
        assert on_armv6_system(safe) == "42"
        assert real.build(package, "--self-contained")["user"]["wheel"] == safe["wheel"]
        assert real.json("verify", safe["wheel"])[0]["verified"]
        assert "ARMv6" in build(armv6, "2", status=1)["detail"]
    assert real.json("check") == []
