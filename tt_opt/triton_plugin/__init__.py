"""A back end for an installed Triton.

At every start, Triton imports `compiler` and `driver`, and PyTorch calls `on_import`. So these import nothing heavy,
and change nothing unless TRITON_DEFAULT_BACKEND asks for them.
"""

import os

BINARY = "ttopt"  # Not "cubin": PyTorch would load a file of that name itself, and pass it Triton's parameters.


def selected_device() -> str | None:
    """Where Triton's launches run through us, if they do."""
    if os.environ.get("TRITON_DEFAULT_BACKEND") != "tt_opt":
        return None
    return os.environ.get("TT_TRITON_DEVICE") or "cpu"


def on_import() -> None:
    """This is how a process takes up what the variables say, be they from the user, `tt-python` or a parent."""
    if selected_device():
        from tt_opt.triton_plugin.activation import adapt_libraries
        from tt_opt.triton_plugin.selection import BadSetting, selection

        try:
            selection().check()
            adapt_libraries()
        except BadSetting as error:  # Any other exception would end in a traceback through the importer.
            raise SystemExit(f"tt-opt: error: {error}") from None
