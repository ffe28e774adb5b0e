"""Everything that runs in torch. No other package imports it."""

from tritonpipe.networks.process import set_library_defaults

set_library_defaults()
