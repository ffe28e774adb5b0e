import warnings

import pytest
import torch

from tritonpipe.selfcheck.specimens import SPECIMENS


@pytest.fixture(scope="session", params=SPECIMENS)
def small(request, tmp_path_factory):
    """Each specimen at its small size, with the keys of its pipeline."""
    specimen = SPECIMENS[request.param](tmp_path_factory.mktemp(request.param))
    torch.manual_seed(0)
    with warnings.catch_warnings(action="ignore"):
        return specimen, specimen.create(small=True)
