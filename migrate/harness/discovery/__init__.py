"""Verifies pipelines with no target: finds a way into each, and makes up what that needs.

The code is read only to choose an entry and its values, by names alone. A wrong choice costs a try. What a
pipeline does is learned by running it.
"""
