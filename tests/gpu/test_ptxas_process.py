"""ptxas starts before its input exists. Neither the cubin nor the process's surroundings may show that."""

import os
import subprocess
import tempfile
import time

import pytest
from support.corpus_cases import case

import tt_opt
from tt_opt.codegen.nvidia import toolkit
from tt_opt.codegen.nvidia.ptxas_faults import safe_flags


@pytest.fixture(scope="module")
def ptx():
    text = tt_opt.compile(case("vector_add").ttir, arch="sm_90").asm["ptx"]
    return text + "// More than a pipe holds.\n" * 4000


@pytest.mark.parametrize("head_start", [0, 0.3])
def test_the_cubin_is_that_of_a_plain_run(ptx, head_start, tmp_path):
    ptxas = toolkit.chosen_ptxas()
    (tmp_path / "kernel.ptx").write_text(ptx)
    flags = ["-v", "-lineinfo", *safe_flags([], ptxas.release), "--gpu-name=sm_90a"]
    subprocess.run([ptxas.path, *flags, "kernel.ptx", "-o", "kernel.cubin"], cwd=tmp_path, check=True)
    with toolkit.Assembler("sm_90a") as assembler:
        time.sleep(head_start)
        assert assembler.assemble(ptx).cubin == (tmp_path / "kernel.cubin").read_bytes()


def test_a_ptxas_that_is_not_needed_leaves_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    files = os.listdir("/proc/self/fd")
    with toolkit.Assembler("sm_90a") as assembler:
        pid = assembler._first._process.pid
    assert not os.path.exists(f"/proc/{pid}") and not os.listdir(tmp_path)
    assert len(os.listdir("/proc/self/fd")) <= len(files)


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.timeout(60)
def test_a_fork_meanwhile_does_not_hold_it_up(ptx):
    reader, writer = os.pipe()
    with toolkit.Assembler("sm_90a") as assembler:
        if not (child := os.fork()):
            os.close(writer)
            os.read(reader, 1)
            os._exit(0)
        time.sleep(0.3)
        try:
            assert assembler.assemble(ptx).cubin
        finally:
            os.close(writer)
    os.close(reader)
    os.waitpid(child, 0)
