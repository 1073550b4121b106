import pytest

from tilehalo.api.access import Access
from tilehalo.engine.settings import Settings


@pytest.mark.parametrize(
    ("settings", "address", "origin", "host", "allowed"),
    [
        ({}, "127.0.0.1", "http://localhost:8000", "localhost:8000", True),
        ({}, "::1", "http://[::1]:8000", "[::1]:8000", True),
        ({}, "127.0.0.1", "http://localhost:3000", "localhost:8000", False),
        ({}, "127.0.0.1", "null", "", False),
        ({}, "127.0.0.1", "http://rebound.example:8000", "rebound.example:8000", False),
        ({}, "192.0.2.1", "https://halo.example", "halo.example", True),
        ({"host": "127.0.0.1"}, "127.0.0.1", "https://halo.example", "halo.example", False),
        ({"host": "0.0.0.0"}, "127.0.0.1", "https://halo.example", "halo.example", True),
        ({"host": "0.0.0.0"}, "192.0.2.1", "null", "", False),
        ({"origin": "*"}, "127.0.0.1", "https://any.example", "localhost", True),
        ({"origin": "http://a.example,http://b.example:81"}, "127.0.0.1", "http://b.example:81", "localhost", True),
    ],
)
def test_origins(settings, address, origin, host, allowed):
    assert Access(Settings(**settings)).allows_origin(origin.encode(), host.encode(), (address, 8000)) == allowed
