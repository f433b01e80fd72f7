"""Keeps every path that we write inside the tree."""

from pathlib import Path

from ..errors import OverlayError

STATE_FOLDER = ".aten-overlay"


def check_relative(name: str, source: object) -> str:
    parts = name.lower().split("/")
    if {"", ".", "..", ".git", STATE_FOLDER} & set(parts) or "\\" in name or "\0" in name:
        raise OverlayError(
            f"{source} names '{name}'. A path must be relative, and must not lead outside "
            f"its tree or into .git or {STATE_FOLDER}."
        )
    return name


def without_links(tree: Path, name: str) -> Path:
    """tree/name, which must not be reached through a symbolic link."""
    path = tree
    for part in name.split("/"):
        path /= part
        if path.is_symlink():
            raise OverlayError(
                f"{path} is a symbolic link, which could lead outside the tree. "
                "Replace it with the real file or folder."
            )
    return path


def read(tree: Path, name: str) -> bytes | None:
    path = without_links(tree, name)
    try:
        return path.read_bytes()
    except FileNotFoundError:
        return None
    except (IsADirectoryError, NotADirectoryError) as error:
        raise OverlayError(
            f"the series needs {path} to be a file: {error.strerror}. Move what is in the way."
        ) from error
