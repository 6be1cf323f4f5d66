"""Files that hold patients' details."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from fedward_shared.files import replacing


@contextmanager
def private_file(path: Path) -> Iterator[BinaryIO]:
    """Yield a file that only its owner can read, and that takes the place of `path` once it is whole."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with replacing(path) as new, new.open("wb") as file:
        new.chmod(0o600)
        yield file
