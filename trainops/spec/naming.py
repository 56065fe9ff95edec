"""Checking the names that a spec or a function gives to things."""

from collections.abc import Mapping

from trainops.spec import limits
from trainops.spec.document import Pairs
from trainops.spec.parser import RESERVED

NAMING_KEYS = ("variables", "feeds", "ops")
_NAME_RULE = "use letters, digits and '_', with no digit first"


def name_places(sections: Mapping[str, Pairs], taken: Mapping[str, str] | None = None) -> dict[str, str]:
    """Where each name is defined. None may be one that is already `taken`."""
    places = dict(taken or {})
    for title, section in sections.items():
        if len(section.pairs) > limits.MAX_NAMES:
            raise section.place.error(f"a spec may have {limits.MAX_NAMES:,} {title} at most")
        for name, _, place in section.placed():
            if not (name.isidentifier() and name.replace("_", "a").isalnum()):
                hint = "; for a name in checkpoints, use 'key'" if title == "variables" else ""
                raise place.error(f"'{name[:100]}' is no name: {_NAME_RULE}{hint}")
            if name in RESERVED:
                raise place.error(f"'{name}' has a meaning of its own in expressions; choose another name")
            if name in places:
                raise place.error(f"the name '{name}' is already used at {places[name]}")
            places[name] = place.label
    return places


def function_name(signature: str) -> str:
    return signature.partition("(")[0].strip()
