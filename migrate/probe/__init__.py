"""Runs inside the project's interpreter and observes the target there.

It needs only the standard library, numpy and TensorFlow, and is valid on Python 2.7 and 3. It is loaded by
`boot.py` under a name of its own, so modules here import each other relatively and nothing else of this tool.
"""
