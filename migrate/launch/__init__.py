"""Runs a target under a probe, in the project's interpreter."""
