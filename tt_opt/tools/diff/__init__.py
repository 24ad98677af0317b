"""`tt-diff`: whether two kernels compute the same, and what each costs. docs/diff.md has the rules."""
