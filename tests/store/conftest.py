import uuid

import psycopg
import pytest
from support.stores import Site

from pipegauge._store.store import Store


@pytest.fixture(scope="session")
def database(postgres):
    return postgres.new_database()


@pytest.fixture
def postgres_url(database):
    """A schema of its own, which is much quicker to make and to remove than a database."""
    schema = f"test_{uuid.uuid4().hex}"
    with psycopg.connect(database.replace("+psycopg", "")) as connection:
        connection.execute(f"create schema {schema}")
    return f"{database}?options=-csearch_path%3D{schema}"


@pytest.fixture
def site(store_url):
    return Site(store_url)


@pytest.fixture
def store(site):
    with Store.open(site.config.store) as opened:
        yield opened
