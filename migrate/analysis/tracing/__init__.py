"""From the legacy calls to the entries and exits of their examples."""
