import pytest

from tests.server import serve


@pytest.fixture(scope="session")
def server():
    """A default server, which nothing that a test sends may make log an exception."""
    with serve() as server:
        yield server
        assert "exception" not in server.log()
