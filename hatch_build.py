"""pip byte-compiles a wheel but not an editable install, which under PYTHONDONTWRITEBYTECODE then starts slowly."""

import compileall
import os

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class CompileEditable(BuildHookInterface):
    def initialize(self, version: str, build_data: dict) -> None:
        if version == "editable":
            compileall.compile_dir(os.path.join(self.root, "tt_opt"), quiet=2)
