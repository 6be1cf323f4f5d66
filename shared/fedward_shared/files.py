"""Reading text, and writing files whole or not at all."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import charset_normalizer

from fedward_shared.errors import FedwardError


def read_text(path: Path, max_bytes: int) -> str:
    if not path.is_file():
        raise FedwardError(f"{path}: there is no such file. Check the path.")
    if path.stat().st_size > max_bytes:
        raise FedwardError(f"{path}: the file is over the limit of {max_bytes:,} bytes for its kind.")
    text = charset_normalizer.from_bytes(
        path.read_bytes(), cp_isolation=["ascii", "utf_8", "utf_16", "cp1252"], threshold=100
    ).best()
    if text is None:
        raise FedwardError(f"{path}: this is not text in a known encoding. Save it as UTF-8.")
    return str(text)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a place to write a file or folder, which takes the place of `path` only if the block succeeds."""
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".fedward-") as scratch:
        new = Path(scratch, "new")
        yield new
        if new.is_dir() and path.is_dir():
            path.rename(Path(scratch, "old"))
        new.replace(path)


def check_writable(path: Path) -> None:
    """Say before long work, not after it, that its result could not be saved."""
    parent = next(folder for folder in path.resolve().parents if folder.exists())
    if not (parent.is_dir() and os.access(parent, os.W_OK)):
        raise FedwardError(
            f"{path}: cannot write there, since {parent} is not a writable folder. Choose another place."
        )


def check_new_file(path: Path, overwrite: bool) -> None:
    check_writable(path)
    if path.exists() and not path.is_file():
        raise FedwardError(f"{path}: this is not a plain file. Give a file's name.")
    if path.exists() and not overwrite:
        raise FedwardError(f"{path}: the file already exists. Choose another name, or add --overwrite.")
