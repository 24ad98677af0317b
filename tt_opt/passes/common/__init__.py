"""Clean-up passes that work on the IR of every stage."""
