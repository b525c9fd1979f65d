"""Pickle an object under its public name, so that moving its module breaks no pickle."""

import copyreg
from typing import Any

from bagwood import _new_instance, _public_class


def reduce_by_public_name(instance: object) -> tuple[Any, ...]:
    """For `__reduce__`. A class that is not public, such as a user's subclass, is pickled by its own path."""
    its_class = type(instance)
    if _public_class(its_class.__name__) is its_class:
        return _new_instance, (its_class.__name__,), instance.__getstate__()
    return copyreg.__newobj__, (its_class,), instance.__getstate__()  # type: ignore[attr-defined]
