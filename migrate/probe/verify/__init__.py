"""Samples the batches of each pipeline that the target builds."""
