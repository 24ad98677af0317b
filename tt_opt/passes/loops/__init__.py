"""Passes on GPU loops: software pipelining, and what prepares for it or follows it."""
