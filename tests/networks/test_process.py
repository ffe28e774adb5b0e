import subprocess
import sys

import pytest

from tritonpipe.machine import has_huge_pages

HELD_AFTER_FREEING = """
import psutil
from tritonpipe.networks.process import keep_freed_memory
import torch
keep_freed_memory()
torch.ones(2**16).sum()
before = psutil.Process().memory_info().rss
for megabytes in (6, 200):
    torch.ones(megabytes * 2**20, dtype=torch.uint8)
    print((psutil.Process().memory_info().rss - before) / 2**20)
"""


@pytest.mark.skipif(not has_huge_pages(), reason="needs transparent huge pages")
def test_a_small_activation_is_kept_and_a_huge_one_is_given_back():
    held = subprocess.check_output([sys.executable, "-c", HELD_AFTER_FREEING]).split()
    after_small, after_huge = map(float, held)
    assert 4 < after_small <= after_huge + 4 < 60
