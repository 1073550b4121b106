import pytest

from tests.server import serve


@pytest.fixture(scope="module")
def server():
    """A default server, which nothing that a module sends may make log an exception."""
    with serve() as server:
        yield server
        assert "exception" not in server.log()
