"""aten-overlay bench: stock torch against the overlay, in one process."""
