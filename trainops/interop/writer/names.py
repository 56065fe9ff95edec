"""Other tools' names as identifiers."""

import re
from collections.abc import Iterable

from trainops.base import dtypes
from trainops.spec.parser import RESERVED

_WORDS = (*RESERVED, *dtypes.NAMES, "inf", "nan")


class Identifiers:
    """Gives each name an identifier of its own. The first to ask for one gets it without a number."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._given: dict[str, str] = {}
        self._taken = {*_WORDS, *taken}
        self._numbers: dict[str, int] = {}

    def __getitem__(self, name: str) -> str:
        if name not in self._given:
            self._given[name] = self.fresh(name.removesuffix(":0"))
        return self._given[name]

    def fresh(self, name: str) -> str:
        """An identifier like `name` that has not been given before."""
        identifier = stem = re.sub(r"^(?=\d)|^$|\W", "_", name)
        while identifier in self._taken:
            self._numbers[stem] = self._numbers.get(stem, 1) + 1
            identifier = f"{stem}_{self._numbers[stem]}"
        self._taken.add(identifier)
        return identifier
