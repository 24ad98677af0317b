"""A small linker: relocatable objects in, a shared object out. It serves x86-64, aarch64 and AMD's code objects."""

from tt_opt.elf.linker import link
from tt_opt.elf.objects import LinkError

__all__ = ["LinkError", "link"]
