"""Triton's own ops: functions, memory, shapes and collective operations on whole tensors."""

# ruff: noqa: F403
from tt_opt.dialects.tt.collectives import *
from tt_opt.dialects.tt.descriptors import *
from tt_opt.dialects.tt.elementwise import *
from tt_opt.dialects.tt.enums import *
from tt_opt.dialects.tt.pointers import *
from tt_opt.dialects.tt.program import *
from tt_opt.dialects.tt.shapes import *
