import shutil

from builder import files
from tests.support.published import publish


def test_check_finds_and_repairs(services, builder):
    publish(services, "a")
    publish(services, "b")
    services.site.refresh_overview()
    builder("check")
    simple = builder.data / "index/trixie/simple"
    files.write(simple / "a/a-1.0-py3-none-any.whl", "swapped")
    files.write(simple / "a/index.html", "edited")
    files.write(simple / "evil/evil-1-py3-none-any.whl", "stray")
    services.store.wheels.of_project("b")[0].path.unlink()
    assert len(builder.json("check", status=1)) == 4
    builder("check", "--repair")
    assert builder.json("check") == []
    shutil.rmtree(builder.data / "index")
    builder("check", "--repair")
    assert builder.json("check") == []
    services.store.wheels.of_project("a")[0].path.write_text("rot, in both links")
    assert "wrong hash" in builder("check", "--repair", status=1).stdout
