import sqlite3

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from salv.backend.settings import load_settings
from salv.backend.store.database import Store
from salv.backend.store.tables import Table
from salv.core.errors import SalvError


@pytest.fixture
def settings(tmp_path, monkeypatch):
    monkeypatch.delenv("SALV_DATABASE_URL", raising=False)
    return load_settings(home=tmp_path / "50% off? #1")


def test_the_migrations_build_the_tables_that_the_code_uses(settings):
    with Store(settings).engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), Table.metadata) == []
    assert (settings.home / "salv.sqlite").exists()


def test_a_store_from_a_later_release_is_left_alone(settings):
    Store(settings)
    with sqlite3.connect(settings.home / "salv.sqlite") as database:
        database.execute("UPDATE alembic_version SET version_num = 'future'")
    with pytest.raises(SalvError, match="later SALV"):
        Store(settings)


def test_the_revision_rises_on_every_change_even_back_to_an_earlier_state(settings):
    store = Store(settings)
    project = store.enrol("label-studio", 1, 1000).id
    first, same, second, back = (store.revision_for(project, signature) for signature in "aaba")
    assert first == same < second < back


def test_projects_of_two_installations_stay_apart(settings):
    store = Store(settings)
    ids = [store.enrol("label-studio", 1, created_at).id for created_at in (0, 1000, 2000, 1000)]
    assert ids[0] == ids[1] == ids[3] != ids[2]
