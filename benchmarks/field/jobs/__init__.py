"""Real work from other projects. A job gives named steps; a step's maker gives a function that launches its kernels.

They need transformers, timm, torchvision, liger-kernel 0.8.5 and fla-core 0.4.2. Of vLLM 0.12.0 they need only the
Python files of its kernels: unpack its wheel, and name the folder `vllm` in VLLM_DIR.
"""

from jobs import fla, flex, inductor, liger, models, operators, vllm, vllm_products
from jobs.common import JOBS

__all__ = ["JOBS", "fla", "flex", "inductor", "liger", "models", "operators", "vllm", "vllm_products"]
