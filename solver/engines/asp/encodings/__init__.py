"""The ASP encodings that interpret the facts."""

from functools import cache
from importlib.resources import files


@cache
def load_encodings(*names: str) -> str:
    """Return the concatenated text of the `.lp` files `names`, which are given without the extension."""
    directory = files(__name__)
    return "\n".join(directory.joinpath(f"{name}.lp").read_text(encoding="utf-8") for name in names)
