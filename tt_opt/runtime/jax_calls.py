"""Calling a library's kernel from JAX, through the library's own handler. `codegen/xla.py` has the convention."""

import ctypes
import hashlib
from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeAlias

import jax
import numpy as np

from tt_opt.codegen import xla
from tt_opt.codegen.artifacts import Artifacts
from tt_opt.runtime.arguments import ArgumentError, Dim3, LaunchError, Parameter, Signature, grid_xyz, in_order

Results: TypeAlias = jax.Array | tuple[jax.Array, ...]
_PLATFORMS = {"cpu": "cpu", "cuda": "CUDA"}


class JaxKernel:
    """`kernel.jax[grid](arguments…)` returns an array for each pointer that the kernel may write through."""

    def __init__(self, library: ctypes.CDLL, export: str, artifacts: Artifacts, device: str) -> None:
        self._metadata, self._signature = artifacts.metadata, Signature(artifacts.metadata)
        handler = getattr(library, xla.HANDLER_PREFIX + export, None)
        if handler is None:
            raise LaunchError(f"{export} has no handler for JAX; make its library again with `tt-translate so`")
        # XLA keeps a name for good, and JAX stores compiled programs by their text. So the name tells the code.
        self._target = f"{export}_{hashlib.sha256(artifacts.asm['so']).hexdigest()[:16]}"
        jax.ffi.register_ffi_target(self._target, jax.ffi.pycapsule(handler), platform=_PLATFORMS[device])

    def __getitem__(self, grid: int | Sequence[int]) -> Callable[..., Results]:
        return partial(self._call, grid_xyz(grid))

    def __call__(self, /, *args: object, **named: object) -> None:
        raise ArgumentError(f"a launch needs a grid: {self._signature.name}.jax[grid](arguments…)")

    def _call(self, grid: Dim3, /, *args: object, **named: object) -> Results:
        parameters = self._signature.parameters
        given = in_order(self._metadata, args, named) if named else args
        if len(given) != len(parameters):
            raise self._signature.miscounted(given)
        # The buffers have no addresses yet. The handler checks those.
        numbers = self._signature.convert_for_c([_static(*pair) for pair in zip(parameters, given)])
        scalars = [number for parameter, number in zip(parameters, numbers) if not parameter.is_buffer]
        attributes = dict(zip(xla.scalars_by_attribute(parameters), map(_attribute, [*grid, *scalars])))
        buffers = [(each, arg, _type_of(each, arg)) for each, arg in zip(parameters, given) if each.is_buffer]
        operands = [arg for parameter, arg, _ in buffers if not parameter.written]
        types: list[jax.ShapeDtypeStruct] = []
        aliases: dict[int, int] = {}
        for parameter, arg, type in buffers:
            if parameter.written:
                if not isinstance(arg, jax.ShapeDtypeStruct):
                    aliases[len(operands)] = len(types)
                    operands.append(arg)
                types.append(type)
        call = jax.ffi.ffi_call(
            self._target, types, input_output_aliases=aliases, has_side_effect=not types, vmap_method="sequential"
        )
        results = call(*operands, **attributes)
        return results[0] if len(results) == 1 else tuple(results)


def _static(parameter: Parameter, arg: object) -> object:
    if parameter.is_buffer:
        return None
    if isinstance(arg, jax.core.Tracer):
        raise parameter.error("is traced, but a scalar must be static; let the kernel load it through a pointer")
    return arg


def _attribute(number: float) -> np.generic:
    return np.float64(number) if isinstance(number, float) else np.uint64(number).view(np.int64)


def _type_of(parameter: Parameter, arg: object) -> jax.ShapeDtypeStruct:
    if not isinstance(arg, jax.Array | np.ndarray | jax.ShapeDtypeStruct):
        raise parameter.error(f"must be an array or a jax.ShapeDtypeStruct, not a {type(arg).__name__}")
    if isinstance(arg, jax.ShapeDtypeStruct) and not parameter.written:
        raise parameter.error("is only read, so it must be an array")
    typed = jax.typeof(arg)  # Unless JAX is told otherwise, it narrows NumPy's 64-bit types.
    if typed.dtype != arg.dtype and parameter.accepts(arg.dtype.name):
        raise parameter.error(f"holds {arg.dtype.name}, which JAX narrows unless jax_enable_x64 is set")
    parameter.check_dtype(typed.dtype.name)
    return jax.ShapeDtypeStruct(typed.shape, typed.dtype)
