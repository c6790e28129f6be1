import subprocess
import sys

from tests.support.running import PROJECT


def test_help_imports_nothing_heavy():
    code = "import sys, builder.cli as c; c.parser().format_help(); print(*sys.modules)"
    loaded = set(
        subprocess.check_output([sys.executable, "-c", code], cwd=PROJECT, text=True).split()
    )
    assert "argparse" in loaded
    assert not loaded & {"pydantic", "httpx", "docker", "rich", "jinja2", "celery"}
