"""Passes for TMA and `wgmma`: descriptors, fences, warp specialisation and persistence."""
