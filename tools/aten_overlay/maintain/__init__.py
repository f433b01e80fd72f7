"""Turns the series into commits and back, to edit it, move it and send it upstream."""
