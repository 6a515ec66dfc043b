"""Where the key that a server and its clients share comes from."""

import os
import secrets

from stepwell.support.errors import StepwellError
from stepwell.support.files import PathLike, read_bytes

KEY_VARIABLE = "STEPWELL_RPC_KEY"


def given_key(key: str | None = None, file: PathLike | None = None) -> str | None:
    """`key`, or else that in `file`, or else that in the environment."""
    if file is not None and not key:
        if not (key := read_bytes(file).decode(errors="surrogateescape").strip()):
            raise StepwellError(f"the key file '{file}' is empty")
    if key is not None and not isinstance(key, str):
        raise StepwellError(f"a key is a string, not {type(key).__name__}")
    return (key or "").strip() or os.environ.get(KEY_VARIABLE, "").strip() or None


def client_key(key: str | None = None, file: PathLike | None = None) -> str:
    if (found := given_key(key, file)) is None:
        raise StepwellError(f"a server demands its key, and none was given; set {KEY_VARIABLE}")
    return found


def new_key() -> str:
    return secrets.token_hex(16)


def environment_without_key() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name != KEY_VARIABLE}
