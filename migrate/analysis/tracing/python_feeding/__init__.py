"""Traces the queues that Python fills: their enqueue ops, and the code and threads that run those."""
