import subprocess
import sys
from pathlib import Path

from tritonpipe.server.installation import Installation

# Frees each aligned block while a later one lives, as a network does with its activations.
CHURN = """
import ctypes, random
libc = ctypes.CDLL(None)
libc.sbrk.restype = libc.aligned_alloc.restype = ctypes.c_void_p
libc.mallopt(-4, 0), libc.mallopt(-1, 2**30)
random.seed(0)
start, live = libc.sbrk(0), []
for _ in range(2000):
    live.append(libc.aligned_alloc(64, random.randrange(2**20, 2**21, 64)))
    if len(live) > 3:
        libc.free(ctypes.c_void_p(live.pop(0)))
print((libc.sbrk(0) - start) / 2**21)
"""


def test_a_stages_heap_stays_near_what_its_live_tensors_need():
    environment = Installation(Path()).environment()
    assert float(subprocess.check_output([sys.executable, "-c", CHURN], env=environment)) < 8


def test_the_users_own_tunables_come_last_and_so_win(monkeypatch):
    monkeypatch.setenv("GLIBC_TUNABLES", "glibc.malloc.tcache_count=3")
    tunables = Installation(Path()).environment()["GLIBC_TUNABLES"].split(":")
    assert tunables[-1] == "glibc.malloc.tcache_count=3" != tunables[0]
