"""The tuner's search, on a bench made of the simulator, and the whole of it on a GPU."""

import numpy as np
import pytest
from click.testing import CliRunner
from support.corpus_cases import case

import tt_opt
from tt_opt.cli.run import main as tt_run
from tt_opt.compiler.compilation import Request, compile_program
from tt_opt.ir.locations import Source
from tt_opt.runtime import sim, tuning
from tt_opt.targets.options import Options


@pytest.fixture(autouse=True)
def no_workers(monkeypatch):
    monkeypatch.setenv("TT_COMPILE_JOBS", "1")


def compiled(text, options):
    return compile_program(Source("kernel.mlir", text), Request(options, until="ptx"))


class SimulatedBench:
    """Real results; `cost` stands in for the clock."""

    def __init__(self, case, cost, identity):
        self.case, self.cost, self.identity, self.timed = case, cost, identity, []

    def results(self, artifacts):
        args = self.case.arguments()
        sim.Launcher(artifacts)(self.case.grid, args)
        return [arg for arg in args if isinstance(arg, np.ndarray)]

    def seconds(self, artifacts, hopeless):
        self.timed.append(artifacts.metadata["num_warps"])
        return self.cost(artifacts)


def tuned(name, cost, identity, given=None, edit=lambda options, text: text):
    def build(options):
        return compiled(edit(options, case(name).ttir.read_text()), options)

    bench, lines = SimulatedBench(case(name), cost, identity), []
    return tuning.best_options(build, given or Options("sm_90"), bench, lines.append), bench, lines


def likes_eight_warps(artifacts):
    return 1 + abs(artifacts.metadata["num_warps"] - 8)


def test_each_distinct_binary_is_timed_once_and_the_choice_is_kept():
    best, bench, lines = tuned("vector_add", likes_eight_warps, "kept")
    assert best.num_warps == 8
    assert bench.timed == [4, 1, 2, 8, 16]
    assert lines[-1].startswith("fastest: --num-warps 8")

    again, bench, lines = tuned("vector_add", likes_eight_warps, "kept")
    assert again == best
    assert not bench.timed
    assert tuned("vector_add", likes_eight_warps, "other arguments")[1].timed


def test_warps_that_the_compiler_overrules_are_tried_as_asked_too():
    def build_with_at_most_two_warps(options):
        warps = options.num_warps if options.keep_config else min(options.num_warps or 4, 2)
        return compiled(case("softmax").ttir.read_text(), options._replace(num_warps=warps))

    bench, lines = SimulatedBench(case("softmax"), likes_eight_warps, "overruled"), []
    given = Options("sm_90", num_stages=1)
    best = tuning.best_options(build_with_at_most_two_warps, given, bench, lines.append)
    assert (best.num_warps, best.keep_config) == (8, True)
    assert lines[-1].startswith("fastest: --num-warps 8 --num-stages 1 --keep-config")


def test_a_candidate_with_other_results_is_rejected():
    def subtract_with_eight_warps(options, text):
        return text.replace("arith.addf", "arith.subf") if options.num_warps == 8 else text

    best, _, lines = tuned("vector_add", likes_eight_warps, "wrong", edit=subtract_with_eight_warps)
    assert best.num_warps != 8
    assert any("--num-warps 8" in line and "results differ" in line for line in lines)


def test_passes_are_switched_and_given_options_stay():
    def dislikes_tensor_maps(artifacts):
        return 1 + len(artifacts.metadata["tensor_maps"])

    given = Options("sm_90", num_warps=4, num_stages=3)
    best, bench, _ = tuned("matmul_tma_device", dislikes_tensor_maps, "passes", given)
    assert (best.num_warps, best.num_stages) == (4, 3)
    assert set(bench.timed) == {4}
    best, _, _ = tuned("matmul_tma_device", lambda artifacts: artifacts.metadata["threads"], "threads", given)
    assert best.disable == {"hopper-warpspec"}


@pytest.mark.gpu
def test_tuning_leaves_tensors_as_they_were():
    torch = pytest.importorskip("torch")
    atomics = case("atomic_add_scatter_i32")
    args = [torch.from_numpy(arg).cuda() if isinstance(arg, np.ndarray) else arg for arg in atomics.arguments()]
    kernel = tt_opt.tune(atomics.ttir, atomics.grid, *args)
    kernel[atomics.grid](*args)
    atomics.check([arg.cpu().numpy() if torch.is_tensor(arg) else arg for arg in args])


@pytest.mark.gpu
def test_tuning_from_the_command_line(tmp_path):
    matmul, words = case("matmul_f16"), []
    args = matmul.arguments()
    for index, arg in enumerate(args):
        if isinstance(arg, np.ndarray):
            np.save(arg := tmp_path / f"{index}.npy", args[index])
        words.append(f"--arg={arg}")
    grid, out = ",".join(map(str, matmul.grid)), tmp_path / "out"
    command = [str(matmul.ttir), "--grid", grid, "--device", "cuda", "--tune", "--num-warps", "4", "-o", str(out)]
    result = CliRunner().invoke(tt_run, [*command, *words], catch_exceptions=False)
    assert "fastest:" in result.output
    assert "differ" not in result.output
    matmul.check([np.load(out / f"arg{i}.npy") if isinstance(arg, np.ndarray) else arg for i, arg in enumerate(args)])
