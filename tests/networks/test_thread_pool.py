import threading

import torch

from tritonpipe.networks.thread_pool import ElasticLanes, ThreadPool


def test_each_lane_has_one_thread_and_the_caller_keeps_all_of_them():
    threads = torch.get_num_threads()
    found = ThreadPool().map(lambda item: (item, torch.get_num_threads()), range(9))
    assert found == [(item, 1) for item in range(9)]
    assert torch.get_num_threads() == threads


def test_a_few_items_start_at_once_and_many_wait_for_a_lane():
    lanes, everyone = ElasticLanes(2), threading.Barrier(5, timeout=30)
    assert sorted(lanes.map(lambda _: everyone.wait(), range(5))) == [0, 1, 2, 3, 4]
    assert len(set(lanes.map(lambda _: threading.get_ident(), range(50)))) <= 2
