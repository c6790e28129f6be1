"""The rules of docs/architecture.md that import-linter cannot hold."""

import ast
import re

from builder.jobs.services import Services
from builder.pipeline.context import BuildContext
from tests.support.running import PROJECT

SOURCES = sorted([*PROJECT.glob("builder/**/*.py"), *PROJECT.glob("images/*.py")])
SERVICES = {*BuildContext.__annotations__, *Services.__annotations__, "queue", "executor"}
HOLDERS = {"context", "services", "session", "store", "settings"}  # they only hold things


def nodes(kind):
    for path in SOURCES:
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, kind):
                yield str(path.relative_to(PROJECT)), node


def test_all_sql_is_in_the_store():
    sql = re.compile(r"\b(SELECT .* FROM|INSERT .*INTO|UPDATE \w+ SET|DELETE FROM|PRAGMA)\b")
    users = {path for path, node in nodes(ast.Constant) if sql.search(str(node.value))}
    users |= {path for path, node in nodes(ast.Attribute) if node.attr in ("db", "_db")}
    assert "builder/store/queue.py" in users
    # Debian's Contents files are a throw-away SQLite file in the cache, not our data.
    assert {path for path in users if not path.startswith("builder/store/")} == {
        "builder/upstream/contents.py"
    }


def test_the_architecture_is_spelled_out_only_with_the_target():
    particular = re.compile(r"armv7l|armhf|gnueabihf|cortex|arm/v7|EM_ARM")
    prose = re.compile(r"armv7l wheel")  # the product's own description
    found = {
        path
        for path, node in nodes(ast.Constant)
        if particular.search(prose.sub("", str(node.value)))
    }
    assert found == set()


def test_no_function_reaches_through_one_service_to_another():
    def name(node):
        return getattr(node, "attr", getattr(node, "id", "")).lstrip("_")

    reaching = [
        f"{path}:{node.lineno}"
        for path, node in nodes(ast.Attribute)
        if name(node.value) in SERVICES - HOLDERS and (node.attr in SERVICES or node.attr[0] == "_")
    ]
    assert reaching == []


def test_run_job_fits_on_a_screen():
    (function,) = (node for _, node in nodes(ast.FunctionDef) if node.name == "run_job")
    assert function.end_lineno - function.lineno < 45
