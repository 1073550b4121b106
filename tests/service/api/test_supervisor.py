import os
import signal

import psutil
import pytest

from tests.server import serve, until
from tests.service.api.wire import PLAIN, call, post, tuned, wires


@pytest.fixture(scope="module")
def server():
    with serve("--workers", 2) as server:
        yield server


def workers(server):
    return psutil.Process(server.process.pid).children()


def connections(worker):
    return sum(connection.status == psutil.CONN_ESTABLISHED for connection in worker.net_connections("tcp"))


def test_load_is_even_and_every_worker_reports_all_of_it(server):
    with wires(server, 20) as opened:
        assert {wire.send(post(PLAIN)).reply()[0] for wire in opened} == {200}
        assert [connections(worker) for worker in workers(server)] == [10, 10]
    assert {server.metric("requests_total", route="/predict", status="200") for _ in range(4)} == {20}


def test_a_dead_worker_is_replaced_and_loses_neither_counts_nor_connections_it_had_not_taken(server):
    call(server, PLAIN)
    before = server.metric("requests_total", route="/predict")
    victim = workers(server)[0]
    victim.suspend()
    until(lambda: victim.status() == psutil.STATUS_STOPPED)
    with wires(server, 10) as opened:
        for wire in opened:
            wire.send(post(PLAIN))
        victim.kill()
        assert {wire.reply()[0] for wire in opened} == {200}
        until(lambda: server.metric("worker_restarts_total") == 1 and server.metric("workers") == 2)
        assert server.metric("requests_total", route="/predict") == before + 10
        with wires(server, 10) as later:  # the newcomer catches up
            assert {wire.send(post(PLAIN)).reply()[0] for wire in later} == {200}
            assert all(connections(worker) >= 8 for worker in workers(server))


def test_a_worker_that_hangs_is_replaced():
    with serve("--workers", 2, command=tuned("supervisor", "HUNG_S", 2)) as server:
        victim = workers(server)[0]
        victim.suspend()
        until(lambda: server.events("a worker hangs") and server.metric("worker_restarts_total"))
        assert not victim.is_running()


def test_workers_do_not_outlive_their_supervisor():
    with serve("--workers", 2) as server:
        orphans = workers(server)
        server.process.send_signal(signal.SIGKILL)
        until(lambda: all(not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE for worker in orphans))


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs Linux")
def test_the_default_follows_the_cores_that_it_may_use():
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    try:
        with serve(env={"TILEHALO_WORKERS": ""}) as server:
            assert server.metric("workers") == 1
    finally:
        os.sched_setaffinity(0, cores)
