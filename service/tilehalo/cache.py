"""A cache bounded in bytes, which the event loop reads while threads fill it."""

from collections.abc import Callable, Hashable
from threading import Lock
from typing import Generic, TypeVar

from cachetools import Cache as BaseCache
from cachetools import LRUCache

Key = TypeVar("Key", bound=Hashable)
Value = TypeVar("Value")


class Cache(Generic[Key, Value]):
    def __init__(self, load: Callable[[Key], Value], size: Callable[[Value], int], most_bytes: int) -> None:
        self._load = load
        self._values: LRUCache[Key, Value] = LRUCache(most_bytes, size)
        self._guard = Lock()
        self._loading = Lock()  # one load at a time: each key is loaded once, and scratch memory stays bounded

    def __contains__(self, key: Key) -> bool:
        return key in self._values

    def __getitem__(self, key: Key) -> Value:
        """The value, loaded now if need be. A hit never waits for another thread's load."""
        try:
            with self._guard:
                return self._values[key]
        except KeyError:
            with self._loading:
                with self._guard:
                    known = self._values.get(key)
                return self.reload(key) if known is None else known

    def reload(self, key: Key) -> Value:
        value = self._load(key)
        with self._guard:
            self._values[key] = value
        return value

    def items(self) -> list[tuple[Key, Value]]:
        """A snapshot, which does not count as a use."""
        with self._guard:
            return [(key, BaseCache.__getitem__(self._values, key)) for key in self._values]
