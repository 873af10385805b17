"""Fitted parts on disk: a JSON document beside NumPy arrays. Neither can hold a pickle."""

import hashlib
from collections.abc import Collection
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from cvrflow.components.errors import InputError
from cvrflow.components.model.state import State, Stored, from_state, to_state
from cvrflow.infra.home import replacing

DOCUMENT = "state.json"
ARRAYS = "arrays.npz"


def save_state(part: Stored, folder: Path) -> None:
    """The document is written last, so a new folder that has one is whole."""
    state = to_state(part)
    folder.mkdir(parents=True, exist_ok=True)
    with replacing(folder / ARRAYS) as partial:
        np.savez(partial, allow_pickle=False, **state.arrays)
    with replacing(folder / DOCUMENT) as partial:
        partial.write_bytes(state.document)


def load_state(folder: Path, trusted: Collection[str] = ()) -> Any:
    """`trusted` lists the user's own classes that the part may run."""
    try:
        with (folder / ARRAYS).open("rb") as file, np.load(file, allow_pickle=False) as arrays:
            return from_state(State((folder / DOCUMENT).read_bytes(), dict(arrays)), trusted)
    except InputError:
        raise
    except (OSError, ValueError, KeyError, TypeError, EOFError, BadZipFile) as error:
        raise InputError(f"The saved data in {folder} is damaged or incomplete ({error}).") from error


def state_digest(folder: Path) -> str | None:
    """A hash of what is saved in the folder, or None where a file is missing."""
    hashed = hashlib.sha256()
    try:
        for name in (DOCUMENT, ARRAYS):
            with (folder / name).open("rb") as file:
                hashed.update(hashlib.file_digest(file, "sha256").digest())
    except FileNotFoundError:
        return None
    return hashed.hexdigest()[:32]
