"""Faults of queue pipelines that show without running anything. `checks/` finds them; `pages/` explains."""
