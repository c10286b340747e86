"""Enters a project near one pipeline, and makes up what is missing on the way there.

The parent chooses every value, and gives both sides the same. Here they are only handed out and noted.
"""
