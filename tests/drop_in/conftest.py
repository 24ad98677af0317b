"""The `check_*.py` files are programs written for a GPU. `tt-python --device DEVICE -m pytest FILE…` runs them."""

import os
import sys
from pathlib import Path

import pytest

sys.path.insert(0, str(Path(__file__).parent))


@pytest.fixture(autouse=True)
def launched(request, monkeypatch):
    """In a check, the names of the kernels that tt-opt has launched. There must be some."""
    if not request.path.name.startswith("check_"):
        yield None
        return
    assert os.environ.get("TT_TRITON_DEVICE"), "run this file with tt-python"
    import torch
    import triton

    from tt_opt.triton_plugin.launching import Launch

    names, launch = [], Launch.__call__

    def noting(self, x, y, z, stream, function, *rest):
        names.append(function.metadata["name"])
        launch(self, x, y, z, stream, function, *rest)

    monkeypatch.setattr(Launch, "__call__", noting)
    torch.manual_seed(0)
    yield names
    assert names or getattr(request.module, "MAY_LAUNCH_NOTHING", False), "no kernel went through tt-opt"
    assert issubclass(triton.runtime.driver.active.launcher_cls, Launch)
