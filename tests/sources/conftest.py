import pytest
from sqlalchemy import create_engine, text


class Database:
    def __init__(self, url):
        self.url = url
        self.engine = create_engine(url, isolation_level="AUTOCOMMIT")

    def run(self, sql, rows=None):
        with self.engine.connect() as connection:
            result = connection.execute(text(sql), rows)
            return result.all() if result.returns_rows else None

    def insert(self, table, **values):
        self.run(f"insert into {table} ({', '.join(values)}) values (:{', :'.join(values)})", values)


@pytest.fixture(scope="module")
def open_database():
    opened = []
    yield lambda url: opened.append(Database(url)) or opened[-1]
    for database in opened:
        database.engine.dispose()


@pytest.fixture
def warehouse(open_database, postgres_url):
    return open_database(postgres_url)


@pytest.fixture
def any_database(open_database, store_url):
    return open_database(store_url.replace("pipegauge.db", "log.db"))
