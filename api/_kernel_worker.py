"""One kernel's compilation as a request and a reply, for this process and for its workers."""

import json

from stepwell._provenance import compiler_digest
from stepwell.lowering.separate import Recipe, compile_kernel
from stepwell.support import workers
from stepwell.support.cache import key_of
from stepwell.targets.target import parse_target

STAYS, FAILED = b"stays", b"failed"
"""The replies that hold no code. Only the first is sure to be the same next time."""


def describe_target(text: str) -> str:
    """All that the string stands for on this machine, however it is spelt."""
    target = parse_target(text)
    facts = vars(target) | {"text": None, "features": sorted(target.features)}
    return json.dumps(facts, default=repr)


def describe_recipe(recipe: Recipe) -> str:
    return key_of(describe_target(recipe.target), repr(recipe.passes()))


def request(text: str, name: str, recipe: Recipe) -> bytes:
    return json.dumps([text, name, recipe, describe_recipe(recipe)]).encode()


def reply(content: bytes) -> bytes:
    text, name, fields, meaning = json.loads(content)
    try:
        if describe_recipe(recipe := Recipe(*fields)) != meaning:
            return FAILED  # a worker may see other cores, or other passes, than its parent
        kernel = compile_kernel(text, name, recipe)
    except Exception:
        # The kernel is then lowered in its module, where the error has names and locations.
        return FAILED
    return STAYS if kernel is None else kernel.to_bytes()


def main() -> None:
    if (digest := compiler_digest()) is not None:
        workers.serve(digest, reply)
