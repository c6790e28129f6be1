import shutil
import subprocess

import pytest

from tests.support import tools
from tests.support.packages import sdist, wheel
from tests.support.published import fail, publish
from tests.support.running import eventually, free_port, listening


def stamps(folder):
    return {str(p.relative_to(folder)): p.stat().st_ino for p in folder.rglob("*") if p.is_file()}


@pytest.fixture
def site(services, builder, index):
    index.add(source := sdist("my-lib"))
    index.add(wheel("my-lib", tag="cp313-cp313-win_amd64"))
    index.add(sdist("secret"))
    publish(services, "my-lib", source=source)
    publish(services, "secret", source=sdist("secret", code="# mine"), private=True)
    fail(services, "unbuilt", "timeout", source=sdist("unbuilt"))
    builder.configure(public_url="https://inside.example.org/")
    builder("export", "www/arm")
    return builder.home / "www/arm"


def test_an_export_has_upstreams_files_and_nothing_private(site, index):
    page = (site / "trixie/simple/my-lib/index.html").read_text()
    assert "my_lib-1.0.tar.gz" in page and "win_amd64" in page and "none-any.whl" in page
    texts = (path.read_bytes() for path in site.rglob("*") if path.is_file())
    everything = b"".join(texts) + " ".join(stamps(site)).encode()
    assert not any(word in everything for word in (b"secret", b"unbuilt", b"inside.example"))
    assert "/simple/secret/" not in index.paths()


def test_only_what_has_changed_is_written(site, services, builder, index):
    (site / "CNAME").write_text("mine")
    before = stamps(site)
    assert "0 written, 0 removed" in builder("export", site).stdout
    assert stamps(site) == before
    publish(services, "other")
    index.fault = lambda path: 500
    builder("export", site, status=3)
    assert stamps(site) == before
    index.fault = lambda path: None
    builder("remove", "my-lib==1.0", "--yes")
    builder("export", site)
    after = stamps(site)
    assert not any("my-lib" in name for name in after)
    assert after["CNAME"] == before["CNAME"] and "project/other/index.html" in after


def test_it_writes_over_no_file_of_the_users(site, builder):
    (builder.home / "index.html").write_text("mine")
    assert "not from an export" in builder("export", ".", status=2).stderr
    assert "outside the data directory" in builder("export", "data/index", status=2).stderr
    assert (builder.home / "index.html").read_text() == "mine"


@pytest.mark.slow
def test_pip_and_uv_use_it_under_a_subpath(site, builder, tmp_path):
    port, kinds = free_port(), ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    temporary = "".join(f"{kind}_temp_path {tmp_path};" for kind in kinds)
    server = f"server {{ listen 127.0.0.1:{port}; root {site.parent}; }}"
    (settings := tmp_path / "nginx.conf").write_text(
        f"daemon off; master_process off; pid {tmp_path}/pid; events {{}}"
        f" http {{ access_log off; {temporary} {server} }}"
    )
    nginx = shutil.which("nginx") or "/usr/sbin/nginx"
    builder.processes.append(subprocess.Popen([nginx, "-e", "stderr", "-c", settings]))
    eventually(lambda: listening(port), 30)
    simple = f"http://127.0.0.1:{port}/arm/trixie/simple/"
    assert "my-lib-1.0" in tools.run(
        "pip", "install", "--dry-run", "-i", simple, "My_Lib", cwd=tmp_path
    )
    (tmp_path / "pyproject.toml").write_text(
        '[project]\nname = "x"\nversion = "1"\nrequires-python = ">=3.11"\ndependencies = ["my-lib"]\n'
    )
    tools.run("uv", "lock", "--default-index", simple, cwd=tmp_path)
    lock = (tmp_path / "uv.lock").read_text()
    assert f"{simple}my-lib/my_lib-1.0-py3-none-any.whl" in lock and "win_amd64" in lock
