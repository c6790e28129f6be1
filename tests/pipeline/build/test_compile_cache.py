"""A repair reuses the slow compiles of the attempts before it, and only those that still hold."""

import pytest

from tests.support.packages import sdist

pytestmark = pytest.mark.slow

# The compiler waits for slow.h, which makes a compile slow without keeping a core busy.
CODE = """
    import threading
    def compile_slowly(name):
        os.mkfifo("slow.h")
        def feed():
            with open("slow.h", "w"):
                time.sleep(2.1)
                open("empty.h", "w").close()
                os.replace("empty.h", "slow.h")
        threading.Thread(target=feed).start()
        subprocess.run(["gcc", "-c", "-include", "slow.h", name + ".c"], check=True)
        os.remove("slow.h")
        files[name + ".txt"] = hashlib.sha256(open(name + ".o", "rb").read()).hexdigest()
    compile_slowly("same")
    compile_slowly("changed")
    subprocess.run(["gcc", "-c", "needs.c"], check=True)
"""
SOURCES = {
    "same.c": "#warning said by same.c\nint same(void) { return 1; }",
    "changed.c": "#if __has_include(<ffi.h>)\nint with_ffi = 1;\n#endif\nint changed = 1;",
    "needs.c": "#include <ffi.h>",
}


def test_a_repair_reuses_what_it_did_not_change_and_gives_the_bytes_of_a_clean_build(builder):
    result = builder.build(sdist("long", code=CODE, files=SOURCES))["long"]
    assert result["apt_build"] == ["libffi-dev"]
    _, second = builder("logs", "long").stdout.split("attempt 2:")
    assert "Compiles reused from an earlier attempt: 1" in second
    assert "said by same.c" in second
    assert "trying again" not in builder("verify", "long").stderr
