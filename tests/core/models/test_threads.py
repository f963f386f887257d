"""BLAS's limit, when several threads forecast."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from threadpoolctl import ThreadpoolController

from core.models import threads
from core.models.threads import allowed_threads, in_threads, one_thread


@pytest.fixture
def two_allowed():
    """From a thread that ends, since threadpoolctl ignores all others for as long as the one that set a limit lives."""

    def allow(count):
        with ThreadPoolExecutor(1) as pool:
            pool.submit(threads.blas().limit, limits=count).result()

    if [library.get("threading_layer") for library in threads.blas().info()][:1] != ["pthreads"]:
        pytest.skip("This BLAS has no limit for the whole process.")
    before = allowed_threads()
    allow(2)
    yield
    allow(before)


def test_overlapping_forecasts_give_the_threads_back(two_allowed):
    steps = threading.Barrier(2, timeout=10)

    def first_in_and_out():
        with one_thread():
            steps.wait()
            steps.wait()
        steps.wait()

    def last_in_and_out():
        steps.wait()
        with one_thread():
            steps.wait()
            steps.wait()

    with ThreadPoolExecutor(2) as pool:
        for future in [pool.submit(first_in_and_out), pool.submit(last_in_and_out)]:
            future.result()
    assert allowed_threads() == 2


class LimitForEachThread(threading.local):
    """As in MKL, and in OpenBLAS on OpenMP."""

    num_threads, user_api, prefix, filepath = 8, "blas", "libmkl_rt", "libmkl_rt.so"

    def set_num_threads(self, count):
        self.num_threads = count

    def info(self, **_):
        return {name: getattr(self, name) for name in ("num_threads", "user_api", "prefix", "filepath")}


def test_shared_work_has_one_blas_thread_where_each_thread_has_its_own_limit(monkeypatch):
    controller = ThreadpoolController()
    controller.lib_controllers = [LimitForEachThread()]
    monkeypatch.setattr(threads, "blas", lambda: controller)
    with one_thread():
        assert in_threads(lambda _: allowed_threads(), range(4), 2) == [1] * 4
        assert threads.in_background(allowed_threads, 2)() == 1
    assert allowed_threads() == 8
