"""Which chips have which instructions, after the "Target ISA notes" of the PTX manual.

The simulator runs PTX that ptxas has not seen, so it must itself refuse what the `.target` lacks. This table is
independent of the compiler's rows on purpose: a wrong fact there is caught here.
"""

import re
from collections.abc import Container
from functools import cache

from tt_opt.ptxsim.faults import Fault


def _since(first: int) -> range:
    return range(first, 1000)


# Every pattern that an opcode matches names the chips that have it.
_CHIPS: dict[str, Container[int]] = {
    r"^(cp\.async|mbarrier|redux|createpolicy)|L2::cache_hint|\.(bf16|tf32|NaN)": _since(80),
    r"^mma.*(k32|m16n8k16|f64)|^(min|max).*f16|^cvt.*\.f16x2\.f32": _since(80),
    r"\.e(4m3|5m2)": _since(89),
    r"^(cp\.(reduce\.)?async\.bulk|tensormap|fence\.proxy\.async)": _since(90),
    r"^(stmatrix|elect|mapa|griddepcontrol|setmaxnreg)": _since(90),
    r"cluster|expect_tx|try_wait|^mma.*m16.*f64|^(atom|red)\..*\.(v\d|bf16)|^(add|sub|mul|setp?)\..*bf16": _since(90),
    r"^wgmma": {90},
    r"^tcgen05": {100, 101, 103, 110},
    r"^tcgen05.*kind::i8": {100, 101, 110},
    r"gather4|^clusterlaunchcontrol": _since(100),
    r"scatter4": {100, 101, 103, 110},
}


@cache
def require_available(opcode: str, target: str) -> None:
    """PTX that names no target may use anything."""
    chip = re.match(r"sm_(\d+)", target)
    if chip and any(int(chip[1]) not in chips and re.search(pattern, opcode) for pattern, chips in _CHIPS.items()):
        raise Fault("invalid", f"{target} has no {opcode}")
