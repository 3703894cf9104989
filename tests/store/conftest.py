import pytest
from support.stores import Site

from pipegauge._store.store import Store


@pytest.fixture
def site(store_url):
    return Site(store_url)


@pytest.fixture
def store(site):
    with Store.open(site.config.store) as opened:
        yield opened
