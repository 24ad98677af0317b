"""The compiler half. Triton's front end writes the IR, and every step after that is ours."""

import os
from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import Any

from triton import knobs
from triton.backends.compiler import BaseBackend, GPUTarget, Language

from tt_opt.triton_plugin import BINARY, selected_device
from tt_opt.triton_plugin.driver import compiled_for
from tt_opt.triton_plugin.options import TritonOptions, parse_options
from tt_opt.triton_plugin.selection import selection, warmed_gpu

_STAGES = {"cpu": ("ttir", "ttcir", "llir", "asm"), "cuda": ("ttir", "ttgir", "llir", "ptx")}


class Backend(BaseBackend):
    binary_ext = BINARY

    def __init__(self, target: GPUTarget) -> None:
        super().__init__(compiled_for(target))

    @staticmethod
    def supports_target(target: GPUTarget) -> bool:
        return selected_device() is not None and compiled_for(target) is not None

    def hash(self) -> str:
        from tt_opt.compiler.cache import key_of
        from tt_opt.compiler.surroundings import surroundings

        arch = f"sm_{self.target.arch}" if self.target.backend == "cuda" else self.target.arch
        warmed = warmed_gpu() and os.environ.get("TT_CACHE_DIR", "default")  # A hit in Triton's cache fills no other.
        return f"tt_opt-{key_of(arch, selection(), surroundings(arch), warmed)}"

    def parse_options(self, given: dict[str, object]) -> TritonOptions:
        return parse_options(self.target, given)

    def add_stages(
        self, stages: dict[str, Callable[..., str | bytes]], options: TritonOptions, language: Language
    ) -> None:
        from tt_opt.triton_plugin.translation import Compilation

        names: tuple[str, ...] = (*_STAGES[self.target.backend], BINARY)
        is_gluon = language.name == "GLUON"
        if is_gluon and self.target.backend == "cpu" and not selection().stand_in:
            raise NotImplementedError("a Gluon kernel is written for a GPU's threads; with no GPU, use the device sim")
        if is_gluon:  # Triton starts at the stage that the source is named for: "glir", or before 3.9 "ttgir".
            names = ("glir", *_STAGES["cuda"][1:], BINARY)
        if not knobs.compilation.dump_ir:  # `listings` makes it for those who ask.
            names = tuple(name for name in names if name != "asm")
        compilation = Compilation(options, is_gluon)
        if options.ir_override and not options.ir_override.endswith(tuple(f".{name}" for name in names)):
            raise NotImplementedError(f"ir_override is {options.ir_override}, and the stages are {', '.join(names)}")
        stages.update({name: partial(compilation.stage, name) for name in names})
        if hook := getattr(knobs.runtime, "add_stages_inspection_hook", None):
            hook(self, stages, options, language, self.target.arch)

    def load_dialects(self, context: object) -> None:
        """Triton loads those of TTIR itself. These are for Gluon, and for a file of TTGIR."""
        from triton._C.libtriton import nvidia

        nvidia.load_dialects(context)

    def get_target_name(self, options: TritonOptions) -> str:
        arch = options.arch if self.target.backend == "cuda" else selection().stand_in
        return f"cuda:{arch.lstrip('sm_')}"

    def get_module_map(self) -> dict[str, ModuleType]:
        from triton.language.extra.cuda import libdevice

        return {"triton.language.extra.libdevice": libdevice}

    def get_codegen_implementation(self, options: TritonOptions) -> dict[str, Callable[..., object]]:
        from tt_opt.triton_plugin.fp8e4b15 import convert

        return {"min_dot_size": lambda lhs, rhs: (1, 1, 1), "convert_custom_types": convert}

    def pack_metadata(self, metadata: Any) -> tuple[int, ...]:
        return metadata.num_warps, metadata.num_ctas, metadata.shared
