"""Importing one of vLLM's kernel files, with stand-ins for the rest of vLLM."""

import importlib
import os
import sys
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any
from unittest.mock import MagicMock

import triton

from jobs.common import FP8

_KERNEL_FILES = (
    "attention/ops/triton_*.py",
    "attention/ops/prefix_prefill.py",
    "model_executor/layers/fused_moe/fused_moe.py",
    "model_executor/layers/mamba/ops/*.py",
    "model_executor/layers/quantization/awq_triton.py",
    "model_executor/layers/quantization/compressed_tensors/triton_scaled_mm.py",
    "model_executor/layers/quantization/utils/*8_utils.py",
)
_PLATFORM = {"is_rocm.return_value": False, "fp8_dtype.return_value": FP8, "get_device_name.return_value": "gpu"}
_KNOWN = {
    "triton": triton,
    "tl": triton.language,
    "HAS_TRITON": True,
    "current_platform": MagicMock(**_PLATFORM),
    "PAD_SLOT_ID": -1,
    "GroupShape": MagicMock(),
}


def _stand_in(name: str) -> Any:
    if name.startswith("__"):
        raise AttributeError(name)
    is_class = name[0].isupper() and not name.isupper()  # Some are used as bases.
    return _KNOWN.get(name, type(name, (), {}) if is_class else MagicMock())


class _Importer:
    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        return ModuleSpec(name, self, is_package=True) if name.split(".")[0] == "vllm" else None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        file = Path(os.environ["VLLM_DIR"]).parent / f"{module.__name__.replace('.', '/')}.py"
        if file.exists() and any(map(file.match, _KERNEL_FILES)):
            module.__file__, module.__package__ = str(file), module.__name__.rpartition(".")[0]
            exec(compile(file.read_text(), file, "exec"), module.__dict__)
        else:
            module.__getattr__ = _stand_in


def vllm(path: str) -> ModuleType:
    if "vllm" not in sys.modules:
        sys.meta_path.insert(0, _Importer())
    return importlib.import_module(f"vllm.{path}")
