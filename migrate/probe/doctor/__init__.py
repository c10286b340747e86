"""Runs inside the project's interpreter, watches the target there, and looks at the data when it fails.

It needs only the standard library, numpy and TensorFlow, and is valid on Python 2.7 and 3. The diagnosis is
made here, at the moment of the failure, because a script may delete its files on the way out.
"""
