import pytest

from tests.server import serve


@pytest.fixture(scope="session")
def server():
    """A default server, which nothing that a test sends may make log an exception."""
    with serve() as server:
        yield server
        assert "exception" not in server.log()


@pytest.fixture(scope="session")
def strict():
    """A server with little room and less patience."""
    with serve("--max-streams", 2, "--idle-s", 1, "--stream-age-s", 2, "--slow-s", 0.3) as server:
        yield server
