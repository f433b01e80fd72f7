"""The one exception that the package raises on purpose."""

from pathlib import Path


class OverlayError(RuntimeError):
    """A failure whose message tells the user the cause and the next step."""


def check_format(path: Path, found: object, known: int) -> None:
    if str(found) != str(known):
        raise OverlayError(
            f"{path} has format {found}, and this aten-overlay reads format {known}. "
            "Use the release that wrote it, or a later one."
        )
