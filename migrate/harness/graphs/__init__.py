"""Compares the old graph with the new one. It reads no data, and shares nothing with the codemod.

`evaluation.py` reduces each side to the normal form of `terms.py`, by the rules that `rules.py` lists.
`matching.py` walks the two forms side by side, `wording.py` names what it finds, and
`compare.py` is the way in.
"""
