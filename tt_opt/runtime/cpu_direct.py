"""The short way from Python to a CPU library: one generated function checks and packs the arguments.

    def launch(x, y, z, stream, args):
        [a0, a1] = args
        if not (a0.dtype is dtype0 and is_cpu(a0) and not (p0 := a0.data_ptr()) % 16 and type(a1) is int and …):
            return False
        packed = pack(x, y, z, p0, a1)
        …

It knows only arguments like those of the launch that it was made at. It launches nothing for others, and says so.
"""

import struct
import sys
from collections.abc import Callable, Sequence

from tt_opt.runtime.arguments import Direct, Signature

_TEMPLATE = """
def launch(x, y, z, stream, args):
    try:
        [{names}] = args
        if not ({checks}):
            return False
        packed = pack(x, y, z, {values})
    except (AttributeError, TypeError, ValueError, error):
        return False
    if status := entry(packed):
        fail(status)
    return True
"""


def direct_launch(
    signature: Signature,
    args: Sequence[object],
    pack: Callable[..., bytes],
    entry: Callable[[bytes], int],
    fail: Callable[[int], None],
) -> Direct:
    """The signature has accepted `args`. `pack` takes the grid and what the signature converts them to."""
    scope: dict[str, object] = {"pack": pack, "entry": entry, "fail": fail, "error": struct.error}
    checks, values, torch = ["not (x | y | z) >> 31"], [], sys.modules.get("torch")
    for index, (parameter, arg, convert) in enumerate(zip(signature.parameters, args, signature.converters)):
        if torch and parameter.is_buffer and type(arg) in (torch.Tensor, torch.nn.Parameter):
            # The base class tells the truth, also where tensors in host memory say "cuda".
            scope |= {f"dtype{index}": getattr(arg, "dtype"), "is_cpu": torch._C.TensorBase.is_cpu.__get__}  # noqa: B009
            checks += [f"a{index}.dtype is dtype{index}", f"is_cpu(a{index})"]
            checks.append(f"not (p{index} := a{index}.data_ptr()) % {parameter.divisor}")
            values.append(f"p{index}")
        elif parameter.type in ("i32", "i64") and type(arg) is int:  # `pack` refuses what is negative or too large.
            checks.append(f"type(a{index}) is int and not a{index} % {parameter.divisor}")
            values.append(f"a{index}")
        else:
            scope[f"convert{index}"] = convert
            values.append(f"convert{index}(a{index})")
    names = ", ".join(f"a{index}" for index in range(len(args)))
    exec(_TEMPLATE.format(names=names, checks=" and ".join(checks), values=", ".join(values)), scope)
    return scope["launch"]  # type: ignore[return-value]
