"""The attributes by which passes tell later passes, and the back ends, what they have decided.

Each is declared here, with its type, the ops that it may sit on and its meaning. The verifier checks the first two,
and `docs/attributes.md` is made from this file. The spellings are part of stored IR, so they never change.
"""

from enum import Enum
from typing import NamedTuple

PREFIXES = ("tt_opt.", "ttc.")
PARAMETER = "a parameter"  # In place of an op's name: the attribute sits on a function's parameter.


class Kind(Enum):
    FLAG = "a flag"  # It is there or not.
    BOOL = "true or false"
    INT = "an integer"
    INTS = "a list of integers"
    STRING = "a string"
    DICTIONARY = "a dictionary"
    HINT = "any value"  # One that makes no sense is ignored.


class Marker(NamedTuple):
    name: str
    kind: Kind
    ops: tuple[str, ...]  # Their names; if none, it may sit on any.
    meaning: str


MARKERS: dict[str, Marker] = {}


def _declare(name: str, kind: Kind, ops: str, meaning: str) -> str:
    assert name not in MARKERS, f"{name} is declared twice"
    MARKERS[name] = Marker(name, kind, tuple(filter(None, ops.split(", "))), meaning)
    return name


_MODULE, _KERNEL, _ANY = "builtin.module", "tt.func", ""

# Options that stay with the module, so that IR which is stored half-way means the same when it is compiled further.
TUNED_WARPS = _declare("tt_opt.num-warps", Kind.INT, _MODULE, "The warps to use unless an option says otherwise.")
TUNED_STAGES = _declare("tt_opt.num-stages", Kind.INT, _MODULE, "The stages to use unless an option says otherwise.")
TUNED_CTAS = _declare("tt_opt.num-ctas", Kind.INT, _MODULE, "The CTAs to use unless an option says otherwise.")
FP_FUSION = _declare("tt_opt.enable-fp-fusion", Kind.BOOL, _MODULE, "Whether a product may be fused with a sum.")
REFLECT_FTZ = _declare("tt_opt.enable-reflect-ftz", Kind.BOOL, _MODULE, "Whether math flushes subnormal numbers.")
COOPERATIVE = _declare("tt_opt.launch-cooperative-grid", Kind.BOOL, _MODULE, "All programs must be resident at once.")
LAUNCH_PDL = _declare("tt_opt.launch-pdl", Kind.BOOL, _MODULE, "The kernel says where it waits for the one before.")
HOST_PADDING = _declare("tt_opt.padding", Kind.STRING, PARAMETER, "`nan` if the host's descriptor pads with NaN.")
HOST_TF32 = _declare("tt_opt.tf32", Kind.FLAG, PARAMETER, "TMA rounds what it loads through this descriptor to tf32.")
PIXEL_BOX = _declare(
    "tt_opt.pixel_box",
    Kind.INTS,
    PARAMETER,
    "For an im2col descriptor: its lower corner, its upper corner and its element strides, each from the outermost.",
)
CONSTEXPRS = _declare(
    "tt_opt.constexprs", Kind.DICTIONARY, _KERNEL, "The parameters that its signature gave values to; `None` has none."
)
EXACT = _declare("tt_opt.exact", Kind.FLAG, _ANY, "This float operation must not be fused with another.")

# Shorter arithmetic.
RECIPROCAL = _declare(
    "tt_opt.reciprocal", Kind.FLAG, "arith.divf", "It divides 1 by a normal f32, and may flush the result."
)
SMALL_ANGLES = _declare("tt_opt.small_angles", Kind.FLAG, "math.sin, math.cos", "Huge arguments are taken to be rare.")
SOFT_CAP = _declare("tt_opt.soft_cap", Kind.FLAG, _ANY, "The arguments of this `tanh` are taken to be mostly small.")

# Tile IR.
FROM_VIEWS = _declare(
    "tt_opt.from_views", Kind.FLAG, _KERNEL, "It came from Tile IR; `--group-tiles` has yet to see it."
)
for _name, _meaning in {
    "num_cta_in_cga": "how many CTAs run a program",
    "num_worker_warps_per_cta": "how many warps a CTA has",
    "occupancy": "how many CTAs should share a multiprocessor",
    "latency": "how slow an access is, from 1 to 10",
    "allow_tma": "whether an access may go through TMA",
    "register_usage": "how many registers a thread may have",
    "cache_policy": "how an access uses the caches",
    "vectorization": "the most elements that one instruction moves",
}.items():
    _declare(f"tt_opt.{_name}", Kind.HINT, _ANY, f"A hint for speed: {_meaning}.")

# Guards and launches.
GUARD = _declare("tt_opt.guard", Kind.FLAG, "llvm.intr.assume", "The launcher checks this condition.")
FALLBACK = _declare("tt_opt.fallback", Kind.STRING, _KERNEL, "The function to launch instead if a guard fails.")
LAST_RESORT = _declare(
    "tt_opt.last_resort", Kind.FLAG, _KERNEL, "This fallback assumes nothing, and may be slow for it."
)
DEFERRED = _declare(
    "tt_opt.deferred", Kind.FLAG, _KERNEL, "This fallback is empty and never runs: it is built only when it is needed."
)
NOT_NEGATIVE = _declare(
    "tt_opt.not_negative",
    Kind.FLAG,
    "arith.divsi, arith.remsi, scf.for",
    "A guard sees to it that the dividend, or the step, is not negative.",
)
PERSISTENT = _declare("tt_opt.persistent", Kind.FLAG, _KERNEL, "Each CTA runs many programs.")
GRID_SIZE = _declare(
    "tt_opt.grid_size", Kind.FLAG, PARAMETER, "One of the last three of a persistent kernel: the grid."
)
SPREAD = _declare(
    "tt_opt.spread", Kind.INT, _KERNEL, "Its tiles are to be spread over so many CTAs, even along what it reduces."
)
PROGRAMS_PER_CTA = _declare(
    "tt_opt.programs_per_cta",
    Kind.INT,
    _KERNEL,
    "It runs so many programs at once: its id along x counts such groups, and `tt.get_num_programs` the programs.",
)
CHOSEN_WARPS = _declare("tt_opt.chosen-warps", Kind.INT, _MODULE, "The warps to use, whatever was asked for.")
CTAS_PER_CLUSTER = _declare("tt_opt.cluster", Kind.INT, _KERNEL, "So many of its programs run as one cluster.")
OVERLAPS_LAUNCH = _declare(
    "tt_opt.overlaps_launch",
    Kind.INT,
    _KERNEL,
    "Up to so many CTAs, it may start before the previous kernel has ended.",
)
SHARED_TO_OVERLAP = _declare(
    "tt_opt.shared_to_overlap", Kind.INT, _KERNEL, "With so many bytes of shared memory each, so may one wave of CTAs."
)
UP_TO_CTAS = _declare(
    "tt_opt.up_to_ctas",
    Kind.INT,
    "tt.grid_dependency_launch_dependents, tt.grid_dependency_wait",
    "A grid of more CTAs may skip this op.",
)

# Descriptors.
ON_HOST = _declare("tt_opt.on_host", Kind.FLAG, "tt.make_tensor_descriptor", "The launcher builds this descriptor.")
PROMOTED = _declare(
    "tt_opt.promoted",
    Kind.FLAG,
    "tt.make_tensor_descriptor",
    "It stands for pointers. Guards see to it that stored rows end at multiples of 16 bytes, and that later accesses "
    "through other parameters are to other memory.",
)
NEVER_EMPTY = _declare("tt_opt.never_empty", Kind.FLAG, "ttng.tensormap_create", "None of its sizes is 0.")
UNTIL_WRITTEN = _declare(
    "tt_opt.until_written",
    Kind.FLAG,
    "ttng.async_tma_store_wait",
    "The wait lasts until the stores have been written. TMA then also sees the thread's own earlier stores.",
)

# Pipelining and warp specialisation.
IN_ORDER = _declare("tt_opt.in_order", Kind.FLAG, "tt.load", "A store of its loop may reach it, so it keeps its place.")
WHOLE_LINES = _declare("tt_opt.whole_lines", Kind.FLAG, "tt.load", "L2 fetches the whole line of each element.")
GROUPED = _declare("tt_opt.grouped", Kind.FLAG, "scf.for", "Each of its iterations is a group of the original ones.")
KEEPS_ROWS = _declare("tt_opt.keeps_rows", Kind.FLAG, _KERNEL, "Rows fill its shared memory, so few warps run at once.")
LEFTOVER = _declare("tt_opt.leftover", Kind.FLAG, "scf.for", "It runs the iterations that no group has taken.")
IN_REGISTERS = _declare("tt_opt.in_registers", Kind.FLAG, "scf.for", "The loads that run ahead wait in registers.")
COPY_WIDTH = _declare("tt_opt.copy_width", Kind.INT, "tt.load", "How many elements one asynchronous copy can move.")
GATHERED = _declare("tt_opt.gathered", Kind.INT, "tt.load", "A producer may copy its tile, so many elements at a time.")
SPECIALIZATION = _declare(
    "tt_opt.specialization",
    Kind.INTS,
    _KERNEL,
    "It will get a producer warp. The CTAs per multiprocessor, the teams, the registers of consumers and producer, the "
    "bytes for staging stores (-1 for whole tiles), and then the slots of each circular buffer.",
)
PROGRAM_LOOP = _declare("tt_opt.programs", Kind.FLAG, "scf.for", "Its iterations are programs, and so in no order.")
HELD_BACK = _declare(
    "tt_opt.held_back", Kind.FLAG, "tt.store", "It belongs to an earlier program, and needs no barrier with this one."
)
GOES_ON = _declare(
    "tt_opt.goes_on", Kind.FLAG, "arith.andi", "Once it is false, the later iterations of its loop do nothing."
)
TICKETS = _declare(
    "tt_opt.tickets",
    Kind.FLAG,
    "ttg.global_scratch_alloc, tt.atomic_rmw, ttng.arrive_barrier",
    "The counter of programs, which all CTAs share and which starts at 0; a draw; an arrival that passes it on.",
)
GROUPED_DOTS = _declare(
    "tt_opt.grouped_dots", Kind.FLAG, "scf.for", "It has dots of loaded tiles, then arithmetic, then sums."
)
SHORT_PATH = _declare("tt_opt.short_path", Kind.FLAG, "scf.if", "Its arms end alike, but are to stay apart.")
LOOKUP = _declare("tt_opt.lookup", Kind.FLAG, "tt.load", "No producer can load it, so consumers do, where needed.")
OVERLAPPED = _declare("tt_opt.overlapped", Kind.FLAG, "scf.for", "The dots of its iterations overlap the work between.")
RELEASE = _declare(
    "tt_opt.release",
    Kind.INT,
    "ttng.arrive_barrier",
    "It hands a slot back once the dots before it are done. The circular buffer has so many further slots.",
)
OWN_FENCE = _declare(
    "tt_opt.own_fence",
    Kind.FLAG,
    "ttng.fence_async_shared",
    "It is only for what this thread has just waited for, or read from a slot, so no barrier need follow.",
)
EACH_THREAD = _declare("tt_opt.each_thread", Kind.FLAG, "ttng.arrive_barrier", "Every thread arrives for itself.")
SIGNAL = _declare("tt_opt.signal", Kind.FLAG, "ttng.arrive_barrier", "It hands over no memory.")
TEAMS = _declare(
    "tt_opt.teams",
    Kind.INTS,
    "ttg.warp_specialize",
    "The registers of consumers and producer once there are two teams.",
)
STAGING_BYTES = _declare("tt_opt.staging_bytes", Kind.INT, "ttg.warp_specialize", "The shared memory left for stores.")
TURNS = _declare(
    "tt_opt.turns", Kind.FLAG, "ttg.warp_specialize", "Its two warp groups take turns, the first one first."
)
TAKE_TURN = _declare("tt_opt.take_turn", Kind.FLAG, "ttng.warp_group_dot", "Wait for this group's turn before it.")
PASS_TURN = _declare("tt_opt.pass_turn", Kind.FLAG, "ttng.warp_group_dot", "Once it has started, the turn passes on.")
MULTICAST = _declare(
    "tt_opt.multicast",
    Kind.FLAG,
    "ttng.async_tma_copy_global_to_local",
    "Both CTAs of a pair would make this load alike, so the first makes it for both.",
)
PAIRED = _declare(
    "tt_opt.paired",
    Kind.FLAG,
    "ttng.init_barrier, ttng.arrive_barrier",
    "Both CTAs of a pair arrive at both mbarriers.",
)

# Synchronisation.
GLOBAL_FENCE = _declare(
    "tt_opt.global", Kind.FLAG, "ttng.fence_async_shared", "The fence is for global memory instead."
)
COOPERATING = _declare(
    "tt_opt.cooperating",
    Kind.FLAG,
    _MODULE,
    "The CTAs of a program order their accesses to each other themselves. Those that an mbarrier's layout gives "
    "copies of it all use that of the first of them.",
)
IF_OVERLAPPING = _declare(
    "tt_opt.if_overlapping",
    Kind.BOOL,
    "scf.if",
    "It holds a barrier for accesses that turn out to overlap; true if they are through different parameters.",
)
CONTAINED = _declare(
    "tt_opt.contained", Kind.FLAG, "tt.assert", "No access faults if it fails, so threads need not wait for it."
)

# The CPU.
TARGET = _declare("ttc.target", Kind.STRING, _MODULE, "The CPU that the module is compiled for.")
SCALARIZED = _declare("ttc.scalarized", Kind.FLAG, _MODULE, "No tiles are left: a tensor is a native vector.")
CHECK_SITES = _declare("ttc.check_sites", Kind.STRING, _MODULE, "What each `ttc.check` is about, as JSON.")
WORK = _declare("ttc.work", Kind.INT, _KERNEL, "A program's work, in instructions. Absent if only a launch can tell.")
BANDED = _declare("ttc.banded", Kind.FLAG, _KERNEL, "Its programs share one operand along x and the other along y.")
STREAMS_CHOSEN = _declare("ttc.streams", Kind.FLAG, _KERNEL, "`--stream-memory` has been over it.")
STREAMS_FROM = _declare("ttc.streams_from", Kind.INT, _ANY, "From so many programs on, this store bypasses the caches.")
MAY_LAST = _declare("ttc.may_last", Kind.FLAG, _ANY, "A launch must be able to stop in this loop.")
ROLLED = _declare("ttc.rolled", Kind.FLAG, _ANY, "LLVM must not unroll this loop.")
PREFETCHED = _declare("ttc.prefetched", Kind.FLAG, _ANY, "The loads of this nest need no further prefetching.")
NOT_THIN = _declare("ttc.not_thin", Kind.FLAG, _ANY, "This dot has what `--thin-dots` has left of it.")
STREAMED = _declare("ttc.streamed", Kind.FLAG, _ANY, "`--stream-vector-products` has been over this nest.")
IN_SEGMENTS = _declare("ttc.in_segments", Kind.FLAG, _ANY, "This nest's rows are mostly much shorter than its shape.")
MAYBE_CONTIGUOUS = _declare(
    "ttc.maybe_contiguous", Kind.FLAG, _ANY, "This gather or scatter is worth a test for contiguity at run time."
)
RARE = _declare(
    "ttc.rare", Kind.FLAG, _ANY, "This gather or scatter serves only where offsets wrap, so it is kept small."
)
IN_RANGE = _declare("ttc.in_range", Kind.FLAG, _ANY, "The operands are known to be ones that the instruction handles.")
DEFERS_UPDATES = _declare(
    "ttc.defers_updates",
    Kind.FLAG,
    _KERNEL,
    "A thread may hold back its `ttc.update`s until a `ttc.settle` or its end.",
)
MAY_FLUSH = _declare(
    "ttc.may_flush", Kind.FLAG, _ANY, "This cast may flush subnormal numbers. No pass makes use of that."
)
