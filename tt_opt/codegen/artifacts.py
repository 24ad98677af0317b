"""What a back end returns."""

import json
from dataclasses import dataclass
from typing import Any, NamedTuple

from tt_opt.analysis.constexprs import constexprs_of
from tt_opt.analysis.hints import promised_divisor
from tt_opt.analysis.launch_values import versions_of
from tt_opt.analysis.written_parameters import written_parameters
from tt_opt.dialects.tt import Func
from tt_opt.ir import markers, types
from tt_opt.ir.types import IntType, PointerType, TensorDescType, Type

METADATA_VERSION = 1
Metadata = dict[str, Any]  # JSON, as users see it. Launchers read it into `Parameter`s and a `LaunchPlan`.

FLOAT_NAMES = {
    types.f16: "fp16",
    types.bf16: "bf16",
    types.f32: "fp32",
    types.f64: "fp64",
    types.f8e4m3: "fp8e4nv",
    types.f8e5m2: "fp8e5",
    types.f8e4m3fnuz: "fp8e4b8",
    types.f8e5m2fnuz: "fp8e5b16",
    types.f8e4m3b11fnuz: "fp8e4b15",
}


class Artifacts(NamedTuple):
    """`asm` holds each stage's text or bytes, keyed as in Triton. With `metadata`, plain JSON, it can be launched."""

    asm: dict[str, Any]
    metadata: Metadata


@dataclass(frozen=True)
class Parameter:
    name: str
    type: str  # As in a signature: `i32`, `*fp16`, `tensordesc<fp16[64,64]>`.
    divisibility: int = 1
    written: bool | None = None  # Whether the kernel may write through it. None for a scalar, or if it is not known.

    @property
    def is_buffer(self) -> bool:
        return self.type.startswith(("*", "tensordesc"))

    @property
    def element(self) -> str:
        """The type of the scalar, or of the buffer's elements."""
        name = self.type.removeprefix("tensordesc<").partition("[")[0].removeprefix("*")
        return "u64" if name.startswith("*") else name

    @property
    def is_signed(self) -> bool:
        return self.type.startswith("i") and self.type != "i1"


def signature_name(type: Type) -> str | None:
    """A type as Triton's signatures spell it (`i32`, `*fp16`, `tensordesc<fp16[64,64]>`), if a host can pass it."""
    if isinstance(type, PointerType):
        pointee = signature_name(type.pointee)
        return pointee and f"*{pointee}"
    if isinstance(type, TensorDescType):
        return f"tensordesc<{signature_name(type.element)}[{','.join(map(str, type.shape))}]>"
    if isinstance(type, IntType):
        return f"{'u' if type.signedness == 'u' else 'i'}{type.bits}"
    return FLOAT_NAMES.get(type) if isinstance(type, types.FloatType) else None


def parameter_types(kernel: Func) -> list[str]:
    """Fails on a parameter that a launch cannot pass."""
    spellings = []
    for index, param in enumerate(kernel.params[:-3] if takes_grid(kernel) else kernel.params):
        if (spelling := signature_name(param.type)) is None:
            raise kernel.error(f"parameter {index} has type {param.type}, which a launch cannot pass")
        spellings.append(spelling)
    return spellings


def kernel_parameters(kernel: Func) -> tuple[Parameter, ...]:
    """Those that the user gives. The launcher adds the grid's sizes itself."""
    parameters = []
    versions = [written_parameters(version) for version in versions_of(kernel)]
    for index, (param, spelling) in enumerate(zip(kernel.params, parameter_types(kernel))):
        name = param.loc.variable or param.name or f"arg{index}"
        is_buffer = isinstance(param.type, PointerType | TensorDescType)
        is_written = any(written[index] for written in versions) if is_buffer else None
        parameters.append(Parameter(name, spelling, promised_divisor(kernel, index), is_written))
    return tuple(parameters)


def takes_grid(kernel: Func) -> bool:
    return markers.PERSISTENT in kernel.attrs or any(
        markers.GRID_SIZE in kernel.param_attrs(param.index) for param in kernel.params
    )


def is_cooperative(kernel: Func) -> bool:
    return bool(kernel.parent_op and kernel.parent_op.attrs.get(markers.COOPERATIVE))


def describe_kernel(kernel: Func) -> Metadata:
    """The part of the metadata that is the same on every target."""
    return {
        "format_version": METADATA_VERSION,
        "name": kernel.sym_name,
        "parameters": as_json(kernel_parameters(kernel)),
        "cooperative": is_cooperative(kernel),
    } | describe_constexprs(kernel)


def describe_constexprs(kernel: Func) -> Metadata:
    return {"constexprs": constexprs} if (constexprs := constexprs_of(kernel)) else {}


def as_json(record: object) -> Any:
    """Dataclasses become dicts, without their fields that are None, and tuples become lists."""
    return json.loads(json.dumps(record, default=lambda each: {k: v for k, v in vars(each).items() if v is not None}))


def parameters_of(metadata: Metadata) -> list[Parameter]:
    return [Parameter(**described) for described in metadata["parameters"]]


def figures_of(metadata: Metadata) -> dict[str, int]:
    """The plain numbers of a kernel's metadata, named for people."""
    numbers = {key: value for key, value in metadata.items() if type(value) is int and key != "format_version"}
    return {key.replace("_", " "): value for key, value in numbers.items()}
