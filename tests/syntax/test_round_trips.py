"""What we print is what we read, to us and to Triton."""

import json
import os
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import pytest
from support import triton_oracle, triton_reader
from support.corpus_cases import CORPUS, cases

from tt_opt.dialects import find_op, op_names, ttng
from tt_opt.ir import CompileError
from tt_opt.ir.traits import IMPORTED
from tt_opt.syntax import parse, print_module
from tt_opt.syntax.releases import RELEASES

SAMPLES = sorted(Path(__file__).parent.glob("samples/*.mlir"))
RECORDED = sorted(CORPUS.glob("cases/*/*.ttir"))
OTHER_TRITONS = [folder for folder in os.environ.get("TT_OTHER_TRITONS", "").split(os.pathsep) if folder]


def release_of(path):
    return ".".join(path.name.split(".")[1:-1]) or "3.6"


def our_texts(text, version=None):
    """The custom and the generic form, each checked to be stable."""
    module = parse(text)
    custom = print_module(module, version=version)
    generic = print_module(module, generic=True, debuginfo=True, version=version)
    version = version or "{}.{}".format(*module.release)
    assert print_module(parse(custom)) == custom
    assert print_module(parse(generic), version=version) == custom
    return custom, generic


@pytest.mark.parametrize("path", SAMPLES, ids=lambda path: path.stem)
def test_samples_are_stable_and_name_their_release(path):
    our_texts(path.read_text())
    assert "{}.{}".format(*parse(path.read_text()).release) == release_of(path)


def test_samples_hold_every_op():
    seen = {op.name for path in SAMPLES for op in parse(path.read_text()).walk()}
    ours = ("ttc.", "cuda_tile.", *(kind.name for kind in ttng.OWN_OPS), "proton.")  # The last needs a plug-in.
    tritons = [name for name in op_names() if not find_op(name).traits & IMPORTED]
    assert [name for name in tritons if name not in seen and not name.startswith(ours)] == ["amdg.upcast_mxfp"]


def test_recorded_ir_is_printed_as_triton_printed_it():
    for path in RECORDED:
        text = path.read_text()
        assert print_module(parse(text)).strip() == triton_reader.without_locations(text).strip(), path


def test_locations_survive():
    for path in RECORDED[::8]:
        module = parse(path.read_text())
        again = parse(print_module(module, debuginfo=True))
        assert [op.loc for op in again.walk() if op.operands] == [op.loc for op in module.walk() if op.operands]
        assert all(op.loc.frames() for op in module.walk() if op.name == "tt.store")


def assert_triton_agrees(text):
    wanted = triton_reader.reprint(text)
    assert wanted is not None
    for ours in our_texts(text, metadata.version("triton")[:3]):
        assert triton_reader.reprint(ours) == wanted


@pytest.mark.parametrize("path", [path for path in SAMPLES if release_of(path) == "3.6"], ids=lambda path: path.stem)
def test_triton_reads_our_samples(path):
    pytest.importorskip("triton")
    assert_triton_agrees(path.read_text())


@pytest.mark.parametrize("case", cases(), ids=str)
@pytest.mark.sweep
def test_triton_reads_every_stage_for_every_target(case):
    pytest.importorskip("triton")
    texts = set()
    for arch in ("sm_80", "sm_90", "sm_100", "gfx942"):
        texts |= set(triton_oracle.ir_stages(case, arch).values())
    assert len(texts) > 1
    for text in sorted(texts):
        assert_triton_agrees(text)


@pytest.mark.parametrize("folder", OTHER_TRITONS or [None])
def test_other_tritons_read_our_text(folder):
    if folder is None:
        pytest.skip("TT_OTHER_TRITONS names no folder with another Triton")

    def run(*arguments, **options):
        environment = os.environ | {"PYTHONPATH": folder}
        command = [sys.executable, *arguments]
        return subprocess.run(command, env=environment, text=True, check=True, stdout=subprocess.PIPE, **options).stdout

    version = run("-c", "import triton; print(triton.__version__)")[:3]
    originals = [path.read_text() for path in SAMPLES + RECORDED if release_of(path) == version]
    converted = [our_texts((CORPUS / "cases" / name / "kernel.ttir").read_text(), version)[0] for name in CONVERTED]
    texts = [form for text in originals for form in (text, *our_texts(text, version))] + converted
    results = json.loads(run(triton_reader.__file__, input=json.dumps(texts)))
    assert None not in results
    for first in range(0, 3 * len(originals), 3):
        assert results[first] == results[first + 1] == results[first + 2]


CONVERTED = ("hints_and_cache_modifiers", "layernorm_backward_lock", "matmul_f16", "noinline_calls")


@pytest.mark.parametrize("release", RELEASES, ids=lambda release: "{}.{}".format(*release))
def test_every_syntax_holds_the_same_module(release):
    version = "{}.{}".format(*release)
    for name in (*CONVERTED, *(["matmul_tma_device"] if release > (3, 2) else [])):
        module = parse((CORPUS / "cases" / name / "kernel.ttir").read_text())
        assert print_module(parse(print_module(module, version=version)), version="3.6") == print_module(module)


def test_a_release_that_lacks_an_op_is_refused():
    module = parse((SAMPLES[0].parent / "tensors.3.6.mlir").read_text())
    with pytest.raises(CompileError, match="Triton 3.9 has no tt.advance; Triton 3.2 to 3.7 have it"):
        print_module(module, version="3.9")
    with pytest.raises(CompileError, match="no syntax for Triton 2.0"):
        print_module(module, version="2.0")


def test_a_mask_is_named_from_3_9_on():
    module = parse("rocdl.sched.barrier valu|salu")
    assert "rocdl.sched.barrier valu|salu" in print_module(module)
    assert "rocdl.sched.barrier 6" in print_module(module, version="3.8")
