"""ptxas starts before its input exists. Neither the cubin nor the process's surroundings may show that."""

import multiprocessing
import os
import signal
import subprocess
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor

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
    assembler._first._listener.join()
    with pytest.raises(FileNotFoundError):
        toolkit.Assembler("sm_90a", ptxas=assembler.ptxas._replace(path=str(tmp_path / "gone")))
    assert not os.path.exists(f"/proc/{pid}") and not os.listdir(tmp_path)
    assert len(os.listdir("/proc/self/fd")) <= len(files)


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.timeout(60)
def test_a_fork_meanwhile_does_not_hold_it_up(ptx, monkeypatch):
    toolkit.chosen_ptxas()  # That runs a process too.
    (reader, writer), has_pipe, start = os.pipe(), threading.Event(), subprocess.Popen.__init__
    monkeypatch.setattr(
        subprocess.Popen, "__init__", lambda *args, **named: start(*args, **named) or has_pipe.set() or time.sleep(0.1)
    )
    starting = ThreadPoolExecutor().submit(toolkit.Assembler, "sm_90a")
    has_pipe.wait()
    if not (child := os.fork()):
        os.close(writer)
        os.read(reader, 1)
        os._exit(0)
    with starting.result() as assembler:
        time.sleep(0.3)
        try:
            assert assembler.assemble(ptx).cubin
        finally:
            os.close(writer)
    os.close(reader)
    os.waitpid(child, 0)


def test_it_runs_in_a_python_without_memfd_create(ptx, monkeypatch):
    monkeypatch.delattr("os.memfd_create", raising=False)
    assert toolkit.assemble(ptx, "sm_90a").cubin


def stand_in(tmp_path, script):
    """For ptxas."""
    (path := tmp_path / "ptxas").write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)
    return toolkit.chosen_ptxas()._replace(path=str(path))


def test_the_end_of_ptxas_is_not_waited_for(ptx, tmp_path):
    lingering = stand_in(tmp_path, f'{toolkit.ptxas_path()} "$@"; exec sleep 60 < /dev/null')
    with toolkit.Assembler("sm_90a", ptxas=lingering) as assembler:
        assert assembler.assemble(ptx).cubin == toolkit.assemble(ptx, "sm_90a").cubin
        assert assembler._first._process.poll() is None
    assembler._first._process.kill()


@pytest.mark.parametrize("written", [0, 1000])
def test_a_report_without_the_whole_cubin_is_no_success(ptx, written, tmp_path):
    (cubin := tmp_path / "cubin").write_bytes(toolkit.assemble(ptx, "sm_90a").cubin)
    write = f"for last; do :; done; head -c {written} {cubin} > $last"
    script = f"cat > /dev/null; {write}; echo Used 8 registers; sleep 0.2; exit 1"
    with pytest.raises(toolkit.Rejected):
        toolkit.assemble(ptx, "sm_90a", ptxas=stand_in(tmp_path, script))


def test_a_pipe_that_ptxas_leaves_unread_sends_no_signal(ptx, tmp_path):
    """Many scripts give SIGPIPE back its default, which is to kill."""
    signals = []
    usual = signal.signal(signal.SIGPIPE, lambda *_: signals.append(True))
    try:
        with pytest.raises(toolkit.Rejected, match="ended by signal 9"):
            toolkit.assemble(ptx, "sm_90a", ptxas=stand_in(tmp_path, "kill -9 $$"))
    finally:
        signal.signal(signal.SIGPIPE, usual)
    assert not signals


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_fork_while_another_thread_feeds_it_is_not_held_up(ptx, tmp_path):
    with toolkit.Assembler("sm_90a", ptxas=stand_in(tmp_path, "exec sleep 60")) as assembler:
        (feeder := threading.Thread(target=assembler.begin, args=[ptx])).start()
        time.sleep(0.3)
        (child := multiprocessing.get_context("fork").Process()).start()
        child.join(20)
        status = child.exitcode
        child.kill()
        assembler._first._process.kill()
        feeder.join()
    assert status == 0
