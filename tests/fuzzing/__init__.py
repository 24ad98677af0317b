"""A differential fuzzer. `python tests/fuzz.py --help` says how to run it."""
