import re
import signal
import socket
import tarfile
from pathlib import Path

import docker
import pytest

from tests.support.packages import link, sdist, wheel
from tests.support.running import eventually

pytestmark = pytest.mark.slow

HOG = "hoard = []\nwhile True: hoard.append(b'x' * (20 << 20))"
FORKER = (
    "while True: subprocess.Popen(['sleep', '99'], stdout=subprocess.PIPE, stderr=subprocess.PIPE)"
)
FILLER = "with open('big', 'wb') as file:\n    while True: file.write(b'x' * (1 << 20))"


def test_hostile_sdists_end_with_their_cause_and_harm_nothing(builder):
    (builder.home / "hang.toml").write_text("limits = { time = 15 }")
    limits = {"memory": "400MiB", "disk": "40MiB", "log": "300KiB", "processes": 64}
    builder.configure(limits=limits, recipes=["hang.toml"])
    with socket.create_server(("127.0.0.1", 0)) as listener:
        caller = f"import socket; socket.create_connection({listener.getsockname()!r})"
        cases = {
            "timeout": sdist("hang", code="time.sleep(9999)"),
            "out-of-memory": sdist("hog", code=HOG),
            "disk-limit": sdist("filler", code=FILLER),
            "log-limit": sdist("flood", code="while True: print('x' * 999)"),
            "process-limit": sdist("forker", code=FORKER),
            "needs-network": sdist("caller", code=caller),
            "unsafe-sdist": sdist(
                "escape", extra=[tarfile.TarInfo("../../out"), link("escape-1.0/l", "/")]
            ),
        }
        results = builder.build(*cases.values(), status=1)
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()
    assert [(r["status"], r["cause"]) for r in results.values()] == [
        ("failed", cause) for cause in cases
    ]
    assert Path(results["flood"]["log"]).stat().st_size < 310 << 10
    assert "building in" not in Path(results["escape"]["log"]).read_text()  # it was never unpacked
    assert not builder.containers()
    assert builder.build(sdist("next"))["next"]["status"] == "built"


def test_a_build_has_no_privilege_and_cannot_write_what_others_use(builder, index):
    index.add(wheel("tool"))
    code = """
        import glob, socket, tool
        status = open("/proc/self/status").read()
        assert os.getuid() and "CapBnd:\\t0000000000000000" in status and "NoNewPrivs:\\t1" in status
        assert os.listdir("/sys/class/net") == ["lo"]
        server = socket.create_server(("localhost", 0))
        socket.create_connection(server.getsockname())
        assert os.uname().machine == "armv7l" and sys.maxsize == 2**31 - 1
        assert not any("hunter2" in value for value in os.environ.values())
        mounts = [line.split() for line in open("/proc/self/mounts")]
        assert {"/env", "/pip", "/scripts", "/.native/gcc", "/in/sdist"} <= {mount[1] for mount in mounts}
        writable = {mount[2] for mount in mounts if "rw" in mount[3].split(",")}
        assert writable <= {"tmpfs", "proc", "devpts", "devtmpfs", "mqueue"}, mounts  # no disk
        assert glob.glob(os.path.dirname(tool.__file__) + "/__pycache__/tool.*.pyc")
        print("\\x1b[31mred")
    """
    result = builder.build(
        sdist("probe", code=code, build=["tool"]), env={"BUILDER_TOKEN": "hunter2"}
    )["probe"]
    log = Path(result["log"]).read_text()
    assert "\\x1b[31mred" in log
    assert all(line[:2] == "20" and line[10] == "T" for line in log.splitlines())


def test_ctrl_c_leaves_no_container_and_no_job(builder):
    sleepers = [
        builder.save(sdist(name, code="time.sleep(9999)")) for name in ("one", "two", "three")
    ]
    process = builder.start("build", "-j2", *sleepers)
    eventually(lambda: len(builder.containers("build")) == 2)
    process.send_signal(signal.SIGINT)
    assert process.wait(120) == 130
    assert not builder.containers()
    assert not any(builder.json("status")["queue"].values())
    assert "Traceback" not in builder.output


@pytest.mark.extended
def test_two_commands_make_an_image_once(make_builder, index):
    pair = [make_builder(name, index, recipes=["a.toml"]) for name in ("one", "two")]
    for builder in pair:
        (builder.home / "a.toml").write_text('apt = ["hello"]')
    processes = [
        one.start("build", one.save(sdist("a", code="subprocess.run('hello', check=True)")))
        for one in pair
    ]
    assert [process.wait(900) for process in processes] == [0, 0]
    tag = re.search(r"building in (\S+)", pair[0]("logs").stdout)[1]
    try:
        assert sum(one.output.count(f"making image {tag}: fetching") for one in pair) == 1
        assert tag in [image["tag"] for image in pair[0].json("images")]
    finally:
        docker.from_env().images.remove(tag)
