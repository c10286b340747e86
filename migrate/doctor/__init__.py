"""Runs a program and names why its input hangs or dies."""
