import threading

import torch

from tritonpipe.networks.thread_pool import ElasticThreadPool, ThreadPool


def test_each_worker_has_one_thread_and_the_caller_keeps_all_of_them():
    threads = torch.get_num_threads()
    found = ThreadPool().map(lambda item: (item, torch.get_num_threads()), range(9))
    assert found == [(item, 1) for item in range(9)]
    assert torch.get_num_threads() == threads


def test_a_few_items_start_at_once_and_many_wait_for_a_worker():
    pool, everyone = ElasticThreadPool(2), threading.Barrier(5, timeout=30)
    assert sorted(pool.map(lambda _: everyone.wait(), range(5))) == [0, 1, 2, 3, 4]
    assert len(set(pool.map(lambda _: threading.get_ident(), range(50)))) <= 2
