"""Reads the target's graphs, for both probes."""
