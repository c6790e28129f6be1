import sqlite3

import pytest

from builder.errors import MachineError
from builder.store import database
from builder.store.store import Store
from tests.support.published import publish


def test_formats_migrate_forward_and_never_back(services, builder, monkeypatch):
    publish(services, "a")
    with monkeypatch.context() as later:
        later.setattr(database, "MIGRATIONS", [*database.MIGRATIONS, "CREATE TABLE new (x);"])
        assert Store(builder.data).wheels.of_project("a")
    with pytest.raises(MachineError, match=f"has format {len(database.MIGRATIONS) + 1}"):
        Store(builder.data)
    assert sqlite3.connect(builder.data / "builder.db").execute(
        "SELECT count(*) FROM wheels"
    ).fetchone() == (1,)
