"""The one exception that the package raises on purpose."""


class OverlayError(RuntimeError):
    """A failure whose message tells the user the cause and the next step."""
