"""What the code shows of a value before the program runs: its structure, shape, size or constant.

`definitions.py` has the walk back to a value's definitions, and the memo. Each other module answers one kind
of question with those. An answer that the code does not show is None, or `Structure.UNKNOWN`.
"""
