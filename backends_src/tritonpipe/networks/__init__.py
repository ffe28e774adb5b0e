"""Everything that runs in torch. No other package imports it."""

import os

# OpenMP reads this once, as torch loads. By default its idle threads spin for milliseconds on
# cores that the other stages need; this is just long enough to bridge one op and the next.
os.environ.setdefault("GOMP_SPINCOUNT", "10000")
