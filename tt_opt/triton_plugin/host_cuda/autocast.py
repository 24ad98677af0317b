"""Autocast goes by a tensor's real device. So a region for "cuda" is also one for the CPU, with the same type."""

import torch


def install() -> None:
    enter, leave = torch.autocast.__enter__, torch.autocast.__exit__

    def enter_both(region: torch.autocast) -> torch.autocast:
        if region.device == "cuda":
            region.on_host = torch.autocast("cpu", region.fast_dtype, region._enabled, region._cache_enabled)
            enter(region.on_host)
        return enter(region)

    def leave_both(region: torch.autocast, *exception: object) -> bool:
        leave(region, *exception)
        return region.device == "cuda" and leave(region.on_host, *exception)

    torch.autocast.__enter__, torch.autocast.__exit__ = enter_both, leave_both
    torch.cuda.amp.common.amp_definitely_not_available = lambda: False
