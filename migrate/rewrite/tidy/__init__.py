"""Removes or lists what the queues leave behind: runners, coordinators, comments and settings."""
