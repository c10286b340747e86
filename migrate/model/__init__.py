"""Pipelines, findings and edits: data only."""
