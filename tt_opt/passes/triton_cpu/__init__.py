"""Importing the IR of the project triton-cpu. `raising` has the pass, and the other files its rules."""
