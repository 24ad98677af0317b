"""Checks for a process of their own, since JAX's threads make it unsafe to fork: `from_jax.py MATMULS OTHERS`."""

import ctypes
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import tt_opt

matmuls, others = map(tt_opt.load, sys.argv[1:])


def check_variants():
    rng = np.random.default_rng(0)
    a, b = rng.integers(-3, 4, (80, 48)), rng.integers(-3, 4, (48, 96))
    for kernel, dtype in ((matmuls.matmul_f32, jnp.float32), (matmuls.matmul_bf16, jnp.bfloat16)):

        def product(a, b, kernel=kernel):
            grid = -(-80 // kernel.constexprs["BM"]), -(-96 // kernel.constexprs["BN"])
            return kernel.jax[grid](2 * a, b, jax.ShapeDtypeStruct((80, 96), jnp.float32), 80, 96, K=48) + 1

        x, y = jnp.asarray(a, dtype), jnp.asarray(b, dtype)
        np.testing.assert_array_equal(jax.jit(product)(x, y), 2 * a @ b + 1)
    batch = jax.jit(jax.vmap(product, (0, None)))(jnp.stack([x, -x]), y)
    np.testing.assert_array_equal(batch, [2 * a @ b + 1, -2 * a @ b + 1])


def check_updates_and_scalars():
    total, x = jnp.ones(64), jnp.arange(64.0)
    like_x = jax.ShapeDtypeStruct(x.shape, x.dtype)
    step = jax.jit(lambda total, x: others.accumulate.jax[4](total, x, like_x, 1.5, 0.25, -16, -(2**62), True))
    new, doubled = step(total, x)
    np.testing.assert_array_equal([total, new, doubled], [np.ones(64), 1 + 1.5 * x + 0.25 - 16 - 4 + 1, 2 * x])
    tiny = np.full(64, 1e-40, np.float32)
    np.testing.assert_array_equal(step(total, tiny)[1], 2 * tiny)
    with pytest.raises(tt_opt.ArgumentError, match="real: fp64. is traced"):
        jax.jit(lambda real: others.accumulate.jax[4](total, x, like_x, 1.5, real, 0, 0, True))(1.0)
    with pytest.raises(tt_opt.ArgumentError, match="x: .fp32. holds int32"):
        step(total, jnp.arange(64))
    with pytest.raises(tt_opt.ArgumentError, match="is only read"):
        others.accumulate.jax[4](total, like_x, like_x, 1.5, 0.25, 0, 0, True)


def check_atomics_and_donation():
    x, count = jnp.arange(256) % 4, others.count.jax[16]
    with pytest.raises(tt_opt.ArgumentError, match="holds int64, which JAX narrows unless jax_enable_x64"):
        count(x, np.ones(4, np.int64))
    with pytest.raises(tt_opt.ArgumentError, match="needs a grid"):
        others.count.jax(x, x)
    with jax.enable_x64():
        bins = jnp.ones(4, jnp.int64)
        np.testing.assert_array_equal(jax.vmap(count, (0, None))(jnp.stack([x, x]), bins), np.full((2, 4), 65))
        np.testing.assert_array_equal(jax.jit(count, donate_argnums=1)(x, bins), np.full(4, 65))
        assert bins.is_deleted()


def check_the_handler_by_itself():
    """As a program without this package would use it."""
    handler = ctypes.CDLL(sys.argv[2]).tt_opt_xla_my_accumulate
    jax.ffi.register_ffi_target(
        "plain", jax.ffi.pycapsule(handler), "CUDA" if others.accumulate.device == "cuda" else "cpu"
    )
    total, x = jnp.ones(64), jnp.arange(64.0)
    good = {"grid_x": 4, "grid_y": 1, "grid_z": 1, "half": 2.0, "real": np.float32(1), "grid_x_": np.int32(-32)}
    good |= {"wide": 0, "flag": False}

    def call(*operands, aliases=((1, 0),), **changes):
        attributes = {name: value for name, value in (good | changes).items() if value is not None}
        return np.asarray(
            jax.ffi.ffi_call("plain", [x, x], input_output_aliases=dict(aliases))(*operands, **attributes)
        )

    np.testing.assert_array_equal(call(x, total), [2 * x - 30, 2 * x])
    for message, operands, changes in [
        ("its operands are .x., then any that are aliased with its results .total, copy", [x, total], {"aliases": ()}),
        ("its operands are", [], {"aliases": ()}),
        ("x must hold fp32", [jnp.arange(64), total], {}),
        ("its attributes are the numbers grid_x, grid_y, grid_z, half", [x, total], {"wide": None}),
        ("its attributes are", [x, total], {"wide": None, "wise": 0}),
        ("wide must be an integer", [x, total], {"wide": 0.5}),
        ("grid_x must be a multiple of 16", [x, total], {"grid_x_": 3}),
        ("grid_x does not fit i32", [x, total], {"grid_x_": 2**32}),
        ("the grid is too large", [x, total], {"grid_y": 2**31}),
    ]:
        with pytest.raises(Exception, match=f"my_accumulate: .*{message}"):
            call(*operands, **changes)


check_variants()
check_updates_and_scalars()
check_atomics_and_donation()
check_the_handler_by_itself()
print(jax.default_backend())
