import pytest

from tests.support.sql_engines import open_database


@pytest.fixture(scope="module", params=["duckdb", "sqlite", "postgres", "spark"])
def engine(request):
    with open_database(request.param) as connection:
        yield connection
