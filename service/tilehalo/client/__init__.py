"""The player's side: the Python and JavaScript clients, and the replay of a tiled player."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tilehalo.client.client import Choice, Client, ServerError

__all__ = ["Choice", "Client", "ServerError"]


def __getattr__(name: str) -> Any:
    # Lazy, since a server imports this package for the replay command and has no use for httpx.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from tilehalo.client import client

    return getattr(client, name)
