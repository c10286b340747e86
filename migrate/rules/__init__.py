"""Faults of queue pipelines that show without running anything: one module for each."""
