"""A back end for an installed Triton, which imports `compiler` and `driver` at every start.

So these two import nothing heavy, and change nothing unless TRITON_DEFAULT_BACKEND asks for them.
"""

import os

BINARY = "ttopt"  # Not "cubin": PyTorch would load a file of that name itself, and pass it Triton's parameters.
_DEVICES = ("cpu", "cuda", "sim")


def selected_device() -> str | None:
    """Where Triton's launches run through us, if they do."""
    if os.environ.get("TRITON_DEFAULT_BACKEND") != "tt_opt":
        return None
    device = os.environ.get("TT_TRITON_DEVICE") or "cpu"
    if device not in _DEVICES:
        raise ValueError(f"TT_TRITON_DEVICE is '{device}'; expected one of {', '.join(_DEVICES)}")
    return device
