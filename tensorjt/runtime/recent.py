"""Mappings by query and pattern that forget what was used longest ago."""

from typing import TypeVar

from tensorjt.plan.query import Pattern, Query

Key = tuple[Query, Pattern]
Value = TypeVar("Value")


def with_recent(known: dict[Key, Value], key: Key, value: Value, most: int) -> dict[Key, Value]:
    """A copy with this entry. A run of specialised patterns never pushes out a general one."""
    if known and next(reversed(known.values())) is value:
        return known
    result = dict(known)
    is_new = result.pop(key, None) is None
    result[key] = value
    if is_new:
        alike = [other for other in result if any(other[1]) == any(key[1])]
        if len(alike) > most:
            del result[alike[0]]
    return result
