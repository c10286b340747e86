"""`--cache`: keeps the rewritten code's examples after the last step that is the same in every epoch."""
