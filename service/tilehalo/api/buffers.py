"""A bound on the bytes that a worker holds for its clients: bodies, kept poses and unread replies."""

from tilehalo.errors import Overloaded

FREE_BYTES = 16 << 10
"""What any client may hold without being counted, so that ordinary viewers are served when the rest is taken."""
MAX_BUFFERED_BYTES = 128 << 20


class Buffers:
    def __init__(self) -> None:
        self._counted: dict[object, int] = {}
        self._total = 0

    def hold(self, client: object, size: int) -> None:
        """The client holds `size` bytes from now on, and in the end 0. Raises Overloaded if there is no room."""
        self._total -= self._counted.pop(client, 0)
        if (counted := size - FREE_BYTES) > 0:
            if self._total + counted > MAX_BUFFERED_BYTES:
                raise Overloaded("memory")
            self._counted[client] = counted
            self._total += counted
