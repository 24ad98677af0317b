"""Gluon kernels, each checked against PyTorch. A check is left out if the GPU or the release of Triton lacks its ops.

tt-python --device sim [--arch sm_100] tests/triton_plugin/launch_gluon.py
"""

import torch
import triton
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia import blackwell, hopper
from triton.experimental.gluon.language.nvidia.ampere import async_copy
from triton.experimental.gluon.language.nvidia.hopper import mbarrier, tma
from triton.experimental.gluon.nvidia import hopper as host

RELEASE = tuple(map(int, triton.__version__.split(".")[:2]))
ARCH = triton.runtime.driver.active.get_current_target().arch
LINE = gl.constexpr(gl.BlockedLayout([1], [32], [4], [0]))
TILE = gl.constexpr(gl.BlockedLayout([1, 4], [8, 4], [4, 1], [1, 0]))
start_copy, start_tma = (
    getattr(unit, "async_load", None) or unit.async_copy_global_to_shared for unit in (async_copy, tma)
)


def numbers(*shape, dtype=torch.float32):
    return torch.randint(-9, 10, shape, generator=torch.Generator().manual_seed(1)).to("cuda", dtype)


@gluon.jit
def offsets(ROWS: gl.constexpr, COLUMNS: gl.constexpr, layout: gl.constexpr):
    rows, columns = gl.arange(0, ROWS, gl.SliceLayout(1, layout)), gl.arange(0, COLUMNS, gl.SliceLayout(0, layout))
    return rows[:, None] * COLUMNS + columns[None, :]


@gluon.jit
def new_barrier():
    barrier = gl.allocate_shared_memory(gl.int64, [1], mbarrier.MBarrierLayout())
    mbarrier.init(barrier, count=1)
    return barrier


@gluon.jit
def powers(x, out, count, layout: gl.constexpr):
    where = gl.arange(0, 32, gl.AutoLayout())[:, None] * 32 + gl.arange(0, 32, gl.AutoLayout())[None, :]
    base = gl.load(gl.set_auto_layout(x + where, layout))
    power = base
    for _ in range(count):
        power *= base
    gl.store(gl.set_auto_layout(out + where, layout), power)


def check_open_layouts():
    x = numbers(32, 32)
    for layout in (TILE.value, gl.CoalescedLayout()):
        out = torch.zeros_like(x)
        kernel = powers[(1,)](x, out, 2, layout)
        assert out.equal(x**3) and "v4.b32" in kernel.asm["ptx"]


@gluon.jit
def corner_of_padded(x, out, layout: gl.constexpr):
    slots = gl.allocate_shared_memory(gl.float32, [2, 64, 32], layout)
    slots.index(0).store(gl.load(x + offsets(64, 32, TILE)) * 2)
    start_copy(slots.index(1), x + offsets(64, 32, TILE))
    async_copy.commit_group()
    async_copy.wait_group(0)
    first, second = slots.index(0).slice(32, 32).slice(16, 16, dim=1), slots.index(1).slice(0, 32).slice(16, 16, dim=1)
    gl.store(out + offsets(32, 16, TILE), first.load(TILE) + second.load(TILE))


def check_padding():
    x = numbers(64, 32)
    for gaps in ([[32, 4]], [[64, 1], [256, 8]]):
        out = torch.zeros(32, 16, device="cuda")
        corner_of_padded[(1,)](x, out, gl.PaddedSharedLayout.with_identity_for(gaps, [64, 32], [1, 0]))
        assert out.equal(2 * x[32:, 16:] + x[:32, 16:])


@gluon.jit
def fetch(source, tile, barrier):
    mbarrier.expect(barrier, source.block_type.nbytes)
    start_tma(source, [0, 0], barrier, tile)


@gluon.jit
def square(out, tile, barrier):
    layout: gl.constexpr = gl.NVMMADistributedLayout([3, 0], [4, 1], [16, 64, 16])
    mbarrier.wait(barrier, 0)
    product = hopper.warpgroup_mma(tile, tile.permute((1, 0)), gl.zeros([64, 64], gl.float32, layout))
    gl.store(out + offsets(64, 64, layout), product)


@gluon.jit
def specialised(source, out):
    tile, barrier = gl.allocate_shared_memory(gl.float16, [64, 64], source.layout), new_barrier()
    gl.warp_specialize([(square, (out, tile, barrier)), (fetch, (source, tile, barrier))], [1], [24])
    mbarrier.invalidate(barrier)


def check_partitions():
    x, out = numbers(48, 64, dtype=torch.half), torch.ones(64, 64, device="cuda")
    layout, product = gl.NVMMASharedLayout(128, 16, rank=2), x.float() @ x.float().T
    specialised[(1,)](host.TensorDescriptor.from_tensor(x, [64, 64], layout), out)
    assert out[:48, :48].equal(product) and not out[48:].any()
    specialised[(1,)](host.TensorDescriptor.from_tensor(x, [64, 64], layout, padding="nan"), out)
    assert out[:48, :48].equal(product) and out[48:].isnan().all()


@gluon.jit
def copy_tile(source, out, IM2COL: gl.constexpr):
    tile, barrier = gl.allocate_shared_memory(gl.float32, [16, 16], source.layout), new_barrier()
    mbarrier.expect(barrier, source.block_type.nbytes)
    if IM2COL:
        tma.async_load_im2col(source, [0, -1, -1, 0], [1, 2], barrier, tile)
    else:
        start_tma(source, [0, 0], barrier, tile)
    mbarrier.wait(barrier, 0)
    gl.store(out + offsets(16, 16, TILE), tile.load(TILE))


def check_host_descriptors():
    layout, out = gl.NVMMASharedLayout(64, 32), torch.ones(16, 16, device="cuda")
    x = torch.full((16, 16), 1 + 3 * 2**-11, device="cuda")
    copy_tile[(1,)](host.TensorDescriptor.from_tensor(x, [16, 16], layout, round_f32_to_tf32=True), out, False)
    assert (out == 1 + 2**-9).all()
    images = numbers(2, 4, 4, 16)
    box = {"pixel_box_lower_corner": [-1, -1], "pixel_box_upper_corner": [-1, -1], "element_strides": [1, 2, 1, 1]}
    copy_tile[(1,)](host.TensorDescriptorIm2Col.from_tensor(images, [16, 16], layout, **box), out, True)
    assert out.equal(torch.nn.functional.pad(images, (0, 0, 1, 1, 1, 1))[:, 1:5:2, 2:6].reshape(16, 16))


@gluon.jit
def count_visits(visits):
    response = gl.allocate_shared_memory(gl.int64, [2], gl.SwizzledSharedLayout(1, 1, 1, [0]))
    barrier, x, y = new_barrier(), gl.program_id(0), gl.program_id(1)
    phase, has_work = 0, True
    while has_work:
        mbarrier.expect(barrier, 16)
        blackwell.clc.try_cancel(response, barrier)
        gl.atomic_add(visits + y * 3 + x, 1)
        mbarrier.wait(barrier, phase)
        answer = blackwell.clc.load_result(response)
        has_work, phase = answer.is_canceled(), phase ^ 1
        x, y = answer.program_id(0), answer.program_id(1)


def check_launch_control():
    visits = torch.zeros(2, 3, dtype=torch.int32, device="cuda")
    count_visits[(3, 2)](visits)
    assert (visits == 1).all()


@gluon.jit
def through_tensor_memory(x, out, largest, shared: gl.constexpr, COLUMNS: gl.constexpr):
    wide: gl.constexpr = gl.BlockedLayout([1, 4], [32, 1], [4, 1], [1, 0])
    tile, barrier = gl.allocate_shared_memory(gl.float32, [256, COLUMNS], shared), new_barrier()
    tile.store(gl.load(x + offsets(256, COLUMNS, wide)))
    hopper.fence_async_shared()
    memory = blackwell.allocate_tensor_memory(
        gl.float32, [256, COLUMNS], blackwell.TensorMemoryLayout([128, COLUMNS], 1)
    )
    blackwell.tcgen05_copy(tile, memory)
    blackwell.tcgen05_commit(barrier)
    mbarrier.wait(barrier, 0)
    lower, most = memory.slice(128, 128, 0).load_max(abs=True)
    gl.store(out + offsets(128, COLUMNS, lower.type.layout), blackwell.add2(lower, lower))
    gl.store(largest + gl.arange(0, 128, most.type.layout), most)


def check_tensor_memory():
    for columns, swizzle in ((8, 32), (64, 128)):
        x, out, largest = numbers(256, columns), torch.zeros(128, columns, device="cuda"), numbers(128)
        through_tensor_memory[(1,)](x, out, largest, gl.NVMMASharedLayout(swizzle, 32), columns)
        assert out.equal(2 * x[128:]) and largest.equal(x[128:].abs().amax(1))


@gluon.jit
def second_word(out):
    words = gl.allocate_shared_memory(gl.int32, [128], gl.SwizzledSharedLayout(1, 1, 1, [0]), gl.arange(5, 133, LINE))
    index = gl.arange(0, 128, LINE)
    code: gl.constexpr = "ld.shared.u32 $0, [$1+4]; add.u32 $0, $0, $2;"
    gl.store(out + index, gl.inline_asm(code, "=&r,r,r", [words.slice(64, 64), index], index.type))


def check_assembly():
    out = torch.zeros(128, dtype=torch.int32, device="cuda")
    second_word[(1,)](out)
    assert out.tolist() == list(range(70, 198))


@gluon.jit
def by_indices(x, rows, out, counts, shared: gl.constexpr):
    where, flat = offsets(32, 16, TILE), gl.arange(0, 64, LINE)
    tile = gl.allocate_shared_memory(gl.float32, [32, 16], shared, gl.load(x + where))
    picked = tile.gather(gl.load(rows + where), axis=0)
    tile.scatter(picked, 15 - where % 16, axis=1)
    gl.store(out + where, tile.load(TILE))
    plain: gl.constexpr = gl.SwizzledSharedLayout(1, 1, 1, [0])
    bins = gl.allocate_shared_memory(gl.int32, [64], plain, flat)
    before = bins.atomic_scatter_add(flat, flat // 2 * 2, axis=0, mask=flat % 2 == 1)
    gl.store(counts + flat, bins.load(LINE))
    gl.store(counts + 64 + flat, gl.sum(gl.where(flat % 2 == 1, before, 0), 0))


def check_indices():
    x, rows = numbers(32, 16), numbers(32, 16, dtype=torch.int32) % 32
    for shared in (gl.NVMMASharedLayout(64, 32), gl.PaddedSharedLayout.with_identity_for([[16, 2]], [32, 16], [0, 1])):
        out, counts = torch.zeros_like(x), torch.zeros(128, dtype=torch.int32, device="cuda")
        by_indices[(1,)](x, rows, out, counts, shared)
        assert out.equal(x.gather(0, rows.long()).flip(1))
        assert counts.tolist() == [i if i % 2 else 2 * i + 1 for i in range(64)] + [sum(range(0, 64, 2))] * 64


@gluon.jit
def signal_first(barrier):
    mbarrier.arrive(barrier)


@gluon.jit
def wait_for_both(barrier):
    mbarrier.wait(barrier, 0)


@gluon.jit
def in_two_ctas(source, out):
    by_rows: gl.constexpr = gl.BlockedLayout([1, 4], [8, 4], [4, 1], [1, 0], [[1, 0]])
    by_columns: gl.constexpr = gl.SwizzledSharedLayout(1, 1, 1, [1, 0], [[0, 1]])
    own, common = mbarrier.allocate_mbarrier(), mbarrier.allocate_mbarrier(two_ctas=True)
    mbarrier.init(own, count=1)
    mbarrier.init(common, count=1)
    tile = gl.allocate_shared_memory(gl.float32, [64, 32], source.layout)
    mbarrier.expect(own, source.block_type.nbytes)
    tma.async_load(source, [0, 0], own, tile, multicast=True)
    mbarrier.wait(own, 0)
    gl.warp_specialize([(wait_for_both, (common,)), (signal_first, (common,))], [1], [24])
    doubled = gl.allocate_shared_memory(gl.float32, [64, 32], by_columns)
    mbarrier.expect(own, 64 * 16 * 4)
    hopper.async_store(doubled, tile.load(by_rows) * 2, own)
    mbarrier.wait(own, 1)
    in_place: gl.constexpr = gl.BlockedLayout([1, 4], [8, 4], [4, 1], [1, 0], [[0, 1]])
    gl.store(out + offsets(64, 32, in_place), doubled.load(in_place))
    mbarrier.invalidate(own)


@gluon.jit
def across_ctas(x, out):
    by_rows: gl.constexpr = gl.BlockedLayout([1, 4], [8, 4], [4, 1], [1, 0], [[1, 0]])
    by_columns: gl.constexpr = gl.SwizzledSharedLayout(1, 1, 1, [1, 0], [[0, 1]])
    where = offsets(64, 32, by_rows)
    tile = gl.allocate_shared_memory(gl.float32, [64, 32], by_columns, gl.load(x + where))
    gl.store(out + where, tile.gather(31 - where % 32, axis=1))


def check_clusters():
    x, out = numbers(64, 32), torch.zeros(64, 32, device="cuda")
    layout = gl.NVMMASharedLayout(128, 32, cga_layout=[[0, 0]])
    in_two_ctas[(1,)](host.TensorDescriptor.from_tensor(x, [64, 32], layout), out, num_ctas=2)
    assert out.equal(2 * x)
    across_ctas[(1,)](x, out, num_ctas=2)
    assert out.equal(x.flip(1))


@gluon.jit
def load_fp4(source, x, out, COLUMN: gl.constexpr):
    if x is not None:
        source = tma.make_tensor_descriptor(x, [32, 256], [256, 1], [32, 128], source.layout)
    tile, barrier = gl.allocate_shared_memory(gl.uint8, [32, 128], source.layout), new_barrier()
    mbarrier.expect(barrier, 32 * 128)
    start_tma(source, [0, COLUMN], barrier, tile)
    mbarrier.wait(barrier, 0)
    gl.store(out + offsets(32, 128, TILE), tile.load(TILE))


def check_padded_fp4():
    x = numbers(32, 256, dtype=torch.uint8)
    source = host.TensorDescriptor.from_tensor(x, [32, 128], gl.NVMMASharedLayout(128, 8, fp4_padded=True))
    for pointer in (None, x):
        load_fp4[(1,)](source, pointer, out := x[:, :128] * 0, 64 if RELEASE >= (3, 7) else 128)
        assert out.equal(x[:, 64:192])


CHECKS = {
    check_padded_fp4: ARCH >= 100,
    check_open_layouts: True,
    check_padding: True,
    check_partitions: ARCH == 90,
    check_host_descriptors: RELEASE >= (3, 8),
    check_launch_control: RELEASE >= (3, 8) and ARCH >= 100,
    check_tensor_memory: RELEASE >= (3, 9) and ARCH in (100, 103),
    check_indices: RELEASE >= (3, 8),
    check_clusters: RELEASE >= (3, 8),
    check_assembly: RELEASE >= (3, 9),
}

if __name__ == "__main__":
    for check in filter(CHECKS.get, CHECKS):
        check()
    print(f"{sum(CHECKS.values())} checks of Gluon pass")
