"""Judges whether two versions of a program deliver the same batches, by running both.

`verification.verify` is the entry. `probe/` observes one version inside the project's interpreter; the
modules here pair what the two runs showed and compare it.
"""
