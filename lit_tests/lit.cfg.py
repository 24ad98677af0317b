"""Lets plain `lit lit_tests` run these tests; `tt-lit run lit_tests` needs no configuration."""

import os

from tt_opt.tools.lit.suite import configure

here = os.path.dirname(os.path.abspath(__file__))
configure(config, here, os.path.join(here, os.pardir, "build", "lit"))  # noqa: F821
