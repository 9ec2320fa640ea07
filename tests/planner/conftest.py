import contextlib

import pytest

from tests.planner.sites import Sites


@pytest.fixture(scope="module")
def module_sites(postgres_server, mysql_server, tmp_path_factory):
    with contextlib.closing(Sites(postgres_server, mysql_server, tmp_path_factory.mktemp("sites"))) as sites:
        yield sites
