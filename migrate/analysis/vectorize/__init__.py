"""Proves that per-example code gives the same batches when it runs on a whole batch, and lists its edits."""
