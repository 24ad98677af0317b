"""The notation of the pipelines. Most steps are only a flag and a reason: `Step("cse"),  # why here`."""

from collections.abc import Callable

from tt_opt.targets.options import Settings

Condition = Callable[[Settings], bool]

EVERY_OP = ("",)  # For `required_for`: every name starts so.
MAJOR = 2  # For `bet`: other bets build on this one.
SLIGHT = -1  # For `bet`: it spends too few registers to be worth another build by itself.
ONLY_MEMORY = -2  # For `bet`: it spends no registers, so it is withdrawn only to make the kernel fit.
GREEDY = -3  # For `bet`: it takes all the registers that the others have left, so it is withdrawn first, and alone.


class Step:
    """One place of a pass in a pipeline. Further keywords are the pass's options: values, or conditions.
    A pass that is named alone gets only those that `--enable` or `--disable` have changed.

    Whether it runs in its stage:
      when          Only where this holds.
      optional      Only with `--enable`.
      remaps        It changes the warps, the stages or which CTA runs a program. So not with `--keep-config`.
      own           What it makes needs our launcher or our back end. So not with `--syntax`.
      bet           It spends registers or shared memory for speed. If it changed the IR, and the kernel then spills,
                    does not fit or is otherwise the worse for it, the kernel is built again without it
                    (`compiler.attempts`). The last bet is suspected first, and a `MAJOR` one after all others.
      required_for  Given TTGIR keeps its layouts and its schedule, so `tt-translate` leaves out `--make-ttgir`. It
                    still runs this step if the name of some op starts with one of these, since the back end cannot
                    do without. The pass must leave alone a module that has been through it.

    What runs first if the pass is named alone, as in `tt-opt matmul.ttir --prefetch`. On TTIR that is the
    foundations above it in its stage or, if there are none, the stage before; and in turn what those need.
      foundation    The steps below it in its stage build on it.
      needs         On TTIR it needs these instead.
      always_needs  It would go wrong without these, so on IR of any stage they run just before it. They must
                    be harmless to repeat.
    """

    def __init__(
        self,
        flag: str,
        *,
        when: Condition = lambda settings: True,
        optional: bool = False,
        remaps: bool = False,
        own: bool = False,
        bet: int = False,
        required_for: tuple[str, ...] = (),
        foundation: bool = False,
        needs: tuple[str, ...] | None = None,
        always_needs: tuple[str, ...] = (),
        **options: bool | int | str | Condition,
    ) -> None:
        self.flag, self.options = flag, options
        self.when, self.optional, self.required_for = when, optional, required_for
        self.remaps, self.own, self.bet = remaps, own, int(bet)
        self.foundation, self.needs, self.always_needs = foundation, needs, always_needs

    def runs(self, settings: Settings) -> bool:
        is_wanted = self.flag in settings.enable or not self.optional
        is_barred = self.flag in settings.disable or (self.remaps and settings.keep_config)
        is_beyond_triton = self.own and is_for_triton(settings)
        return is_wanted and not is_barred and not is_beyond_triton and self.when(settings)


def enabled(flag: str) -> Condition:
    return lambda settings: flag in settings.enable


def disabled(flag: str) -> Condition:
    return lambda settings: flag in settings.disable


def is_for_triton(settings: Settings) -> bool:
    return settings.for_triton is not None


def has_stages(settings: Settings) -> bool:
    """Whether loops will be pipelined, so that the layouts of their loads should stay as they are."""
    return settings.num_stages is None or settings.num_stages > 1
