from contextlib import ExitStack

import pytest
from support.serving import FLEET_CONFIG, fleet, serving


@pytest.fixture
def serve(tmp_path):
    with ExitStack() as servers:

        def start(toml="", store=f"sqlite:///{tmp_path / 'pipegauge.db'}", background=False):
            return servers.enter_context(serving(store, toml, background))

        yield start


@pytest.fixture
def either(serve, store_url):
    """A server on each kind of store."""
    return serve(store=store_url)


@pytest.fixture(scope="session")
def shown(tmp_path_factory):
    """A server with a checked fleet, for tests that change nothing."""
    with serving(f"sqlite:///{tmp_path_factory.mktemp('shown') / 'pipegauge.db'}", FLEET_CONFIG) as served:
        served.check(fleet())
        yield served
