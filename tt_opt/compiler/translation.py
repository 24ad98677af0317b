"""Taking a module of any stage through what it still lacks, to the output of a back end."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import cache, partial
from importlib import import_module
from typing import Any

from tt_opt.codegen.artifacts import Artifacts
from tt_opt.compiler.admission import require_known_gpu, require_launchable, require_shallow_calls
from tt_opt.compiler.attempts import best_build
from tt_opt.compiler.checks import has_checks, with_checks
from tt_opt.compiler.deferral import Deferrer
from tt_opt.compiler.planning import expand
from tt_opt.compiler.runner import Observer, execute
from tt_opt.compiler.semantics import record_semantics
from tt_opt.compiler.settings import settle, takes_hints
from tt_opt.compiler.stages import IMPORTS, Level, level_of
from tt_opt.dialects.builtin import Module
from tt_opt.dialects.gluon import has_open_layouts
from tt_opt.ir.collector import collector_paused
from tt_opt.ir.diagnostics import dropped_diagnostics
from tt_opt.passes.registry import PipelineError
from tt_opt.pipelines import PIPELINES
from tt_opt.pipelines.cpu import BEFORE_EMITTING
from tt_opt.pipelines.steps import Step
from tt_opt.syntax import print_module
from tt_opt.targets.options import Options, Settings

# The IR stages on the way to each back end, and what that can produce, in order.
IR_STAGES = {"cpu": ("ttir", "ttcir", "tttcir"), "nvidia": ("ttir", "ttgir"), "amd": ("ttir", "ttgir")}
OUTPUTS = {
    "cpu": ("llir", "asm", "so"),
    "nvidia": ("llir", "ptx", "cubin", "so"),
    "amd": ("llir", "amdgcn", "hsaco"),
}
# The output that each device runs, for the families that it serves.
_RUNS_ON = {
    "cpu": {"cpu": "so"},
    "check": {"cpu": "so"},
    "cuda": {"nvidia": "cubin"},
    "sim": {"nvidia": "ptx", "amd": "amdgcn"},
}


def translate(
    module: Module,
    options: Options,
    until: str | None = None,
    *,
    default_target: str = "gpu",
    device: str | None = None,
    observers: Sequence[Observer] = (),
    keep_ir: bool = False,
    defers_fallbacks: bool = False,
    load_again: Callable[[], Module] | None = None,
    **backend_options: Any,
) -> Artifacts:
    """Compile `module`, which is changed on the way, up to the output called `until` (by default its binary).

    The options must have been `checked`. `default_target` decides if neither they nor the module name an architecture.
    With `keep_ir`, the text of each IR stage is among the artifacts. With `defers_fallbacks`, the launch plan may be
    partial: see `deferral`. `load_again` gives the module anew, which saves a copy in case it must be built twice.
    """
    level = level_of(module)
    default_target = "cpu" if level is Level.TRITON_CPU else default_target
    settings = settle(module, level, with_checks(options) if device == "check" else options, [default_target])
    family = settings.family
    if device and family not in _RUNS_ON[device]:
        fitting = " or ".join(f"'{other}'" for other, families in _RUNS_ON.items() if family in families)
        raise PipelineError(f"code for {settings.arch} does not run on the device '{device}', but on {fitting}")
    until = until or (_RUNS_ON[device][family] if device else OUTPUTS[family][2])
    if until not in (*IR_STAGES[family], *OUTPUTS[family]):
        raise PipelineError(f"{settings.arch} has no '{until}' output; its code is {', '.join(OUTPUTS[family][1:])}")
    if level >= Level.TTGIR and (level is Level.TTCIR) != (family == "cpu"):
        raise module.error(f"the module is {level.name}, which cannot be compiled for {settings.arch}; start from TTIR")
    if level is Level.TRITON_CPU and (family != "cpu" or until == "ttir"):
        raise module.error("the module is triton-cpu's IR, which can become only code for a CPU; start from TTIR")
    if device == "check" and level is Level.TTCIR:
        raise module.error("the module is TTCIR, and checks are compiled in before that; start from TTIR")
    if device != "check" and until in OUTPUTS[family] and has_checks(module, settings):
        raise PipelineError("code with checks runs only on the device 'check', which adds them itself")
    require_known_gpu(module, level, settings)
    if until in OUTPUTS[family] and level is not Level.TILE:  # Tile IR has its own rules for an entry.
        require_launchable(module, settings)
    stages = _missing_stages(module, level, settings)
    if until in IR_STAGES[family] and until not in dict(stages):
        raise module.error(f"the module is {level.name} already; it cannot go back to {until.upper()}")

    # A fallback that does not fit the chip must be known at once, unless fewer stages can make room for it.
    defers = defers_fallbacks and family == "nvidia" and level <= Level.TTIR and takes_hints(module, settings)
    own_observers = [Deferrer()] if defers else []

    def compile(module: Module, settings: Settings, observers: Sequence[Observer]) -> Artifacts:
        # The simulator needs the TTIR to tell apart the programs that share a CTA.
        replays = device == "sim" and family == "nvidia" and level <= Level.TTIR and until in OUTPUTS[family]
        built = _run(module, settings, stages, until, [*own_observers, *observers], keep_ir or replays, backend_options)
        return Artifacts(built.asm, built.metadata | {"ttir": built.asm["ttir"]}) if replays else built

    # Given TTGIR keeps its warps and its schedule, so there is only one way to build it.
    if family == "cpu" or level is Level.TTGIR or until in IR_STAGES[family]:
        return compile(module, settings, observers)
    original = partial(_as_settled, load_again, options) if load_again else module.clone().clone
    return best_build(compile, module, settings, observers, original)


def _as_settled(load_again: Callable[[], Module], options: Options) -> Module:
    with dropped_diagnostics():  # They were given the first time.
        module = load_again()
    record_semantics(module, options)
    return module


def _run(
    module: Module,
    settings: Settings,
    stages: list[tuple[str, list[Step]]],
    until: str,
    observers: Sequence[Observer],
    keep_ir: bool,
    backend_options: dict[str, Any],
) -> Artifacts:
    texts = {}
    with collector_paused(), ExitStack() as stack:
        if settings.family == "nvidia" and until in ("cubin", "so"):  # ptxas sets itself up while the passes run.
            from tt_opt.codegen.nvidia.backend import assembler_for

            backend_options = {
                **backend_options,
                "assembler": stack.enter_context(assembler_for(settings.gpu, settings)),
            }
        for key, steps in stages:
            if key == "ttgir":
                require_shallow_calls(module)
            execute(module, expand(steps, settings), observers)
            if key == until or (keep_ir and key):
                texts[key] = print_module(module, debuginfo=True)
            if key == until:
                return Artifacts(texts, {})
        backend = import_module(f"tt_opt.codegen.{settings.family}.backend")
        artifacts = backend.translate(module, settings, until, **backend_options)
    return Artifacts({**texts, **artifacts.asm}, artifacts.metadata)


def _missing_stages(module: Module, level: Level, settings: Settings) -> list[tuple[str, list[Step]]]:
    """The steps still to run, grouped under the key that the IR has afterwards, if it has one."""
    stages = [("", [IMPORTS[level]])] if level in IMPORTS else []
    stages += [("ttir", [_stage("make-ttir")])] if level <= Level.TTIR else []
    if settings.family == "cpu":
        stages += [("ttcir", [_stage("make-ttcir")]), ("tttcir", [_stage("make-target-ttcir")])]
        return [*stages, ("", BEFORE_EMITTING)]
    ttgir = [_stage("make-ttgir")] if level <= Level.TTIR else _required_steps(module, settings)
    stages += [("", [_stage("import-gluon")])] if has_open_layouts(module) else []
    return [*stages, ("ttgir", ttgir), ("", [_stage("make-lowerable")])]


@cache
def _stage(flag: str) -> Step:
    """Always the same object, so that `expand` knows it again."""
    return Step(flag)


def _required_steps(module: Module, settings: Settings) -> list[Step]:
    """TTGIR that is given to us keeps its layouts and its schedule. Only what a back end cannot do without is added."""
    names = {op.name for op in module.walk()}
    return [step for step in _allowed_steps(settings) if any(name.startswith(step.required_for) for name in names)]


def _allowed_steps(settings: Settings) -> list[Step]:
    return [
        step for steps in PIPELINES[settings.family].values() for step in steps if step.flag not in settings.disable
    ]
