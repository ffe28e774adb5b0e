import torch

from tritonpipe.networks.lanes import Lanes


def test_each_lane_has_one_thread_and_the_caller_keeps_all_of_them():
    threads = torch.get_num_threads()
    found = Lanes().map(lambda item: (item, torch.get_num_threads()), range(9))
    assert found == [(item, 1) for item in range(9)]
    assert torch.get_num_threads() == threads
