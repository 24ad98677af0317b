"""The compiler half. Triton's front end writes the IR, and every step after that is ours."""

from collections.abc import Callable
from dataclasses import fields
from typing import Any

from triton.backends.compiler import BaseBackend, GPUTarget

from tt_opt.triton_plugin import BINARY, selected_device
from tt_opt.triton_plugin.options import TritonOptions

_STAGES = {"cpu": ("ttir", "ttcir", "llir", "asm"), "cuda": ("ttir", "ttgir", "llir", "ptx")}


class Backend(BaseBackend):
    binary_ext = BINARY

    @staticmethod
    def supports_target(target: GPUTarget) -> bool:
        device = selected_device()
        return device is not None and target.backend == ("cpu" if device == "cpu" else "cuda")

    def hash(self) -> str:
        from tt_opt.compiler import cache, compilation

        return f"tt_opt-{cache.key_of(self.target.arch, compilation.surroundings())}"

    def parse_options(self, given: dict[str, Any]) -> TritonOptions:
        arch = f"sm{self.target.arch}" if self.target.backend == "cuda" else self.target.arch
        settled = {"arch": arch, "backend_name": self.target.backend}
        settled["max_num_imprecise_acc_default"] = 1 << 30 if arch == "sm90" else 0
        named = {each.name: given[each.name] for each in fields(TritonOptions) if given.get(each.name) is not None}
        return TritonOptions(**settled | named)

    def add_stages(self, stages: dict[str, Callable[..., Any]], options: TritonOptions, language: Any) -> None:
        from tt_opt.triton_plugin.translation import compile_ir

        if language.name != "TRITON":
            raise NotImplementedError("tt-opt compiles @triton.jit kernels, not Gluon; unset TRITON_DEFAULT_BACKEND")
        outputs: dict[str, Any] = {}

        def stage(name: str) -> Callable[..., Any]:
            def run(module: Any, metadata: dict[str, Any]) -> Any:
                if not outputs:  # The first stage does all the work, and the others hand over their share.
                    outputs.update(compile_ir(module.str(), options, metadata))
                return outputs.get(name, "")

            return run

        stages.update({name: stage(name) for name in (*_STAGES[self.target.backend], BINARY)})

    def load_dialects(self, context: Any) -> None:
        """Triton loads those of TTIR itself."""

    def get_module_map(self) -> dict[str, Any]:
        from triton.language.extra.cuda import libdevice

        return {"triton.language.extra.libdevice": libdevice}

    def get_codegen_implementation(self, options: TritonOptions) -> dict[str, Any]:
        return {"min_dot_size": lambda lhs, rhs: (1, 1, 1)}

    def pack_metadata(self, metadata: Any) -> tuple[int, ...]:
        return metadata.num_warps, metadata.num_ctas, metadata.shared
