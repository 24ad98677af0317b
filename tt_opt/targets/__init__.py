"""What we know about each machine, and the options of a compilation."""
