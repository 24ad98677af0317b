"""The compile cache."""

import multiprocessing
import os
import shutil
import time
from pathlib import Path

import pytest

import tt_opt
from tt_opt.codegen.artifacts import Artifacts
from tt_opt.compiler import cache, compilation, surroundings
from tt_opt.ir.diagnostics import handle_diagnostics
from tt_opt.ir.locations import Source

ENTRY = cache.Entry(Artifacts({"ptx": "naïve\ntext", "cubin": b"\0\n\xff", "so": b"two"}, {"name": "k"}), [])


@pytest.fixture(autouse=True)
def folder(scratch, monkeypatch):
    monkeypatch.setenv("TT_CACHE_DIR", str(scratch / "cache"))
    yield scratch / "cache" / f"kernels-{os.getuid()}"
    surroundings._of_the_machine.cache_clear()


@pytest.fixture
def compilations(monkeypatch):
    """Grows by one for each miss."""
    calls = []

    def translate(module, *args, **named):
        calls.append(module)
        module.warn("careful")
        return ENTRY.artifacts

    monkeypatch.setattr(compilation, "translate", translate)
    return calls


def compile(text="tt.func @k() { tt.return }", name="k.mlir", until=None, prefix="", **options):
    request = compilation.Request(tt_opt.Options(**options), until=until, backend_options={"prefix": prefix})
    return compilation.compile_program(Source(name, text), request)


def test_a_hit_gives_the_same_artifacts_and_warnings(compilations):
    seen = []
    with handle_diagnostics(lambda warning: seen.append(warning.message)):
        assert compile() == compile() == ENTRY.artifacts
    assert len(compilations) == 1
    assert seen == ["careful", "careful"]


def test_whatever_affects_the_output_is_in_the_key(compilations, monkeypatch):
    changes = [{}, {"text": "tt.func @j() { tt.return }"}, {"name": "j.mlir"}, {"until": "llir"}, {"prefix": "p"}]
    changes += [{"arch": "sm_80"}, {"num_warps": 8}, {"num_stages": 2}, {"num_ctas": 2}, {"maxnreg": 64}]
    changes += [{"kernel": "k"}, {"enable": frozenset(["cse"])}, {"disable": frozenset(["cse"])}]
    changes += [{"enable_fp_fusion": False}, {"enable_reflect_ftz": False}, {"ptx_options": "-O1"}, {"ptx_version": 86}]
    changes += [{"launch_cooperative_grid": True}, {"launch_pdl": True}]
    for change in changes * 2:
        compile(**change)
    assert len(compilations) == len(changes)
    for change in (
        lambda: monkeypatch.setattr(surroundings, "assembler", lambda: "another release"),
        lambda: monkeypatch.setenv("PTXAS_OPTIONS", "-O2"),
        lambda: monkeypatch.setattr(surroundings, "_host_cpu", lambda: ["another CPU"]),
        lambda: monkeypatch.setattr(cache, "_installation", lambda: "upgraded"),
    ):
        compilations.clear()
        change()
        surroundings._of_the_machine.cache_clear()
        compile()
        assert compilations


def test_a_cpus_entry_is_for_the_libraries_of_its_environment(compilations, monkeypatch, scratch):
    compile(arch="x86-64-v3")
    (scratch / "lib").mkdir()
    (scratch / "lib" / "libsleef.so.3").touch()
    monkeypatch.setattr("sys.prefix", str(scratch))
    surroundings._of_the_machine.cache_clear()
    compile(arch="x86-64-v3")
    assert len(compilations) == 2


def test_a_gpus_entry_serves_another_machine_and_installation(compilations, monkeypatch, scratch):
    monkeypatch.setenv("TT_CUDA_DRIVER", "13")
    compile(arch="sm_90")
    shutil.copytree(Path(tt_opt.__file__).parent, scratch / "elsewhere", copy_function=shutil.copyfile)
    monkeypatch.setattr(cache, "__file__", str(scratch / "elsewhere/compiler/cache.py"))
    monkeypatch.setattr(cache, "_installation", cache._installation.__wrapped__)
    monkeypatch.setattr(surroundings, "_host_cpu", lambda: ["another CPU"])
    monkeypatch.setenv("TT_CUDA_DRIVER", "14")
    compile(arch="sm_90")
    assert len(compilations) == 1
    monkeypatch.setenv("TT_CUDA_DRIVER", "12")
    compile(arch="sm_90")
    (scratch / "elsewhere/compiler/cache.py").write_text("changed")
    compile(arch="sm_90")
    assert len(compilations) == 3


@pytest.mark.parametrize(("folder_mode", "file_mode"), [(0o555, 0o444), (0o777, 0o444), (0o755, 0o666)])
def test_a_shipped_cache_is_read_if_no_one_else_can_write_it(folder, monkeypatch, capsys, folder_mode, file_mode):
    cache.store("key", ENTRY)
    shipped = folder.rename(folder.with_name("kernels-4321"))
    os.utime(entry := shipped / "key.ttc", (1, 1))
    entry.chmod(file_mode)
    shipped.chmod(folder_mode)
    monkeypatch.setenv("TT_CACHE_READ_ONLY", str(folder.parent))
    monkeypatch.setenv("TT_CACHE_DIR", "")
    is_safe = folder_mode == 0o555
    assert cache.load("key") == (ENTRY if is_safe else None)
    assert ("not used" in capsys.readouterr().err) != is_safe
    cache.store("other", ENTRY)
    assert list(shipped.iterdir()) == [entry] and entry.stat().st_mtime == 1
    shipped.chmod(0o700)


@pytest.mark.parametrize("damage", [lambda data: data[:-1], lambda data: b"", lambda data: data[:-1] + b"x"])
def test_a_damaged_entry_is_compiled_again(compilations, folder, damage):
    compile()
    [entry] = folder.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert compile() == compile() == ENTRY.artifacts
    assert len(compilations) == 2


def test_only_a_private_folder_is_used(folder):
    cache.store("key", ENTRY)
    assert folder.stat().st_mode & 0o777 == 0o700
    folder.chmod(0o777)
    assert cache.load("key") is None


@pytest.mark.parametrize("place", ["", "examples/add.ttir"])
def test_compiling_works_without_a_cache(compilations, monkeypatch, place):
    monkeypatch.setenv("TT_CACHE_DIR", place)
    assert compile() == compile()
    assert len(compilations) == 2


def test_the_least_recently_used_entries_make_room(folder, monkeypatch):
    monkeypatch.setenv("TT_CACHE_SIZE_MB", "1")
    big = cache.Entry(Artifacts({"so": bytes(400_000)}, {}), [])
    for age, key in enumerate(["used", "unused"]):
        cache.store(key, big)
        os.utime(folder / f"{key}.ttc", (age, age))
    abandoned = folder / ".tt-0.tmp"
    abandoned.touch()
    os.utime(abandoned, (0, 0))
    assert cache.load("used")
    cache.store("new", big)
    assert sorted(path.name for path in folder.iterdir()) == ["new.ttc", "used.ttc"]


def test_readers_never_see_half_of_what_killed_writers_wrote():
    entries = [cache.Entry(Artifacts({"so": bytes([fill]) * (1 << 20)}, {}), []) for fill in range(2)]
    cache.store("key", entries[0])

    def write_forever(entry):
        while True:
            cache.store("key", entry)

    for _ in range(5):
        writers = [multiprocessing.get_context("fork").Process(target=write_forever, args=[e]) for e in entries]
        for writer in writers:
            writer.start()
        try:
            deadline = time.monotonic() + 0.03
            while time.monotonic() < deadline:
                assert cache.load("key") in entries
        finally:
            for writer in writers:
                writer.kill()
                writer.join()
        assert cache.load("key") in entries


def test_a_change_in_an_imported_helper_is_noticed():
    head = "import triton\nimport triton.language as tl\n"
    Path("main.py").write_text(f"{head}from helper import value\n@triton.jit\ndef k(p):\n    tl.store(p, value())\n")
    for number in (1234, 98765):
        Path("helper.py").write_text(f"{head}@triton.jit\ndef value():\n    return {number}\n")
        assert str(number) in tt_opt.compile("main.py", kernel="k", signature="*i32").asm["ttir"]
