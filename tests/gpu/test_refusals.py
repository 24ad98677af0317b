"""What cannot be compiled for an NVIDIA GPU gets an error at its source, and what is unwise a warning."""

import re

import pytest
from support.corpus_cases import case
from support.gpu_running import check_case, compiled
from support.kernel_builder import Kernel

from tt_opt.codegen.nvidia import toolkit
from tt_opt.ir.diagnostics import CompileError, handle_diagnostics
from tt_opt.passes.shared_memory import allocation


def warnings_of(text, **options):
    found = []
    with handle_diagnostics(found.append):
        compiled(text, **options)
    return [diagnostic.message for diagnostic in found if diagnostic.severity == "warning"]


def test_too_much_shared_memory_lists_the_buffers_and_what_would_fit():
    k = Kernel("*f16:16 *f16:16 i32 *f32:16")
    a, b, trips, out = k.params

    def body(i, total):
        return k.dot(k.load(a + i * 16384 + k.tile(128, 128)), k.load(b + i * 16384 + k.tile(128, 128)), total)

    k.store(out + k.tile(128, 128), k.loop(0, trips, 1, [k.constant(0, "f32", (128, 128))], body)[0])
    with pytest.raises(CompileError) as failure:
        compiled(k.text, until="ptx", num_warps=8, num_stages=4, keep_config=True)
    message = str(failure.value)
    assert re.search(r"kernel.mlir:\d+:\d+: error: the kernel needs \d+ bytes .* sm_90 allows 232448", message)
    assert len(re.findall(r"kernel.mlir:\d+:\d+: note: 131072 bytes hold 4 stages of 128x128xf16", message)) == 2
    assert "with 1 stage fewer" in message
    assert compiled(k.text, until="ptx", num_warps=8, num_stages=3).metadata["shared"] <= 232448


@pytest.mark.parametrize(("kind", "element"), [("add", "i64"), ("add", "f64"), ("max", "f32")])
def test_a_reduction_that_tma_lacks_is_an_error(kind, element):
    text = case("descriptor_atomic_add").ttir.read_text().replace("f32", element).replace(" add,", f" {kind},")
    with pytest.raises(CompileError, match=f"descriptors.py:.* TMA has '{kind}' for .* but not for {element}"):
        compiled(text, until="ptx")


def test_a_kernel_that_fits_only_with_the_plain_pipeline_gets_that(monkeypatch):
    recorded, size_of = case("matmul_f16_large_tile"), allocation.buffer_bytes
    assert compiled(recorded.ttir.read_text(), until="ptx", **recorded.options).metadata["tensor_maps"]
    # Only the producer's ring has mbarriers here.
    monkeypatch.setattr(allocation, "buffer_bytes", lambda type: size_of(type) << 16 * (type.element.bits == 64))
    assert not compiled(recorded.ttir.read_text(), until="ptx", **recorded.options).metadata["tensor_maps"]
    check_case(recorded, "sim")


def test_a_huge_block_draws_a_warning_with_the_elements_per_thread():
    k = Kernel("*f32:16")
    k.store(k.params[0] + k.tile(4, 65536), k.constant(1, "f32", (4, 65536)))
    warnings = warnings_of(k.text, until="llir", keep_config=True)
    assert any("each thread holds 2048 elements" in message for message in warnings)


def test_spills_draw_a_warning():
    assert any("spills" in message for message in warnings_of(case("matmul_f32_ieee").ttir.read_text(), maxnreg=24))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("popc.b32", "popcorn.b32", "ptxas rejected the kernel"),
        ("$1, $2;", "$1, $7;", r"refers to \$7"),
        ('"=r,=r,r"', '"=r,r,r"', "must name 2 outputs"),
        ('"=r,=r,r"', '"=r,=h,r"', "does not give a register of 32 bits"),
    ],
)
def test_faulty_inline_ptx(old, new, message):
    with pytest.raises(CompileError, match=rf"\.py:\d+:\d+: error: .*{message}"):
        compiled(case("inline_ptx").ttir.read_text().replace(old, new))


def test_a_function_that_libdevice_lacks():
    with pytest.raises(CompileError, match="'__nv_nonesuch' is not a libdevice function"):
        compiled(re.sub(r"__nv_\w+", "__nv_nonesuch", case("libdevice_rounding").ttir.read_text()))


def test_a_missing_ptxas_says_how_to_get_it(monkeypatch):
    monkeypatch.setattr(toolkit, "_toolkits", lambda: iter(()))
    monkeypatch.setenv("PATH", "")
    monkeypatch.delenv("TT_PTXAS", raising=False)
    with pytest.raises(CompileError, match=r"ptxas was not found: run `pip install nvidia-cuda-nvcc "):
        toolkit.ptxas_path()


def test_names_and_paths_stay_text():
    text = case("vector_add").ttir.read_text().replace("elementwise.py", r"a\22 \0A.entry b\\.py")
    artifacts = compiled(re.sub(r"@\w+\(", '@"1 $é;"(', text, count=1))
    assert artifacts.metadata["name"] == "1 $é;"
    assert len(re.findall(r"^\S*\s*\.entry", artifacts.asm["ptx"], re.MULTILINE)) == 1
