from concurrent.futures import ThreadPoolExecutor
from threading import Event

from tilehalo.cache import Cache


def test_the_least_recently_used_goes_first_and_a_snapshot_is_no_use():
    cache = Cache(lambda key: key * 4, len, 8)
    assert [cache[key] for key in "aba"] == ["aaaa", "bbbb", "aaaa"]
    assert len(cache.items()) == 2
    cache["c"]
    assert [key in cache for key in "abc"] == [True, False, True]


def test_a_slow_load_happens_once_and_holds_up_no_hit():
    started, finish, loads = Event(), Event(), []

    def load(key):
        loads.append(key)
        if key == "slow":
            started.set()
            finish.wait(30)
        return key

    cache = Cache(load, len, 100)
    cache["quick"]
    with ThreadPoolExecutor() as pool:
        waiting = [pool.submit(cache.__getitem__, "slow") for _ in range(3)]
        started.wait(30)
        assert cache["quick"] == "quick"
        assert not any(future.done() for future in waiting)
        finish.set()
    assert loads == ["quick", "slow"]
