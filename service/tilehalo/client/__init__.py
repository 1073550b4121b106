"""The player's side: the Python client, and the JavaScript one as an npm package."""

from tilehalo.client.client import Choice, Client, Plan
from tilehalo.client.transport import ServerError

__all__ = ["Choice", "Client", "Plan", "ServerError"]
