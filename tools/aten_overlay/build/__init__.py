"""Fetches the pinned source, builds its wheel, and runs and tests that."""
