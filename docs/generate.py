"""Write reference.md, and the listings in walkthrough.md: `python -m docs.generate`."""

from collections.abc import Callable
from pathlib import Path

from docs import listings, reference
from stepwell.support.files import write_text

FOLDER = Path(__file__).parent

PAGES: dict[str, Callable[[], str]] = {
    "reference.md": reference.page,
    "walkthrough.md": lambda: listings.refreshed((FOLDER / "walkthrough.md").read_text("utf-8")),
}
"""What each generated page should now hold."""

if __name__ == "__main__":
    for name, page in PAGES.items():
        write_text(FOLDER / name, page())
