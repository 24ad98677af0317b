"""The `check_*.py` files are programs written for a GPU. `tt-python --device DEVICE -m pytest FILE…` runs them."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent))
