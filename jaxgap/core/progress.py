"""Progress bars with rate and time left."""

import sys
from typing import Any

from tqdm.auto import tqdm


def new_bar(shown: bool, **options: Any) -> tqdm:
    """In a log file, a bar is redrawn only every half minute."""
    watched = sys.stderr.isatty() or "ipykernel" in sys.modules
    return tqdm(disable=not shown, mininterval=0.5 if watched else 30, miniters=1, **options)
