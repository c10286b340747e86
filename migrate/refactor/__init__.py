"""Takes a decline's next step itself: edits the old code in memory, so that its pipeline can be converted."""
