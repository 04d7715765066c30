"""Public names that load on first use, so that importing a package costs nothing."""

import importlib
import sys
from collections.abc import Callable
from typing import Any


def lazy_names(
    package: str, names: dict[str, tuple[str, ...]]
) -> tuple[list[str], Callable[..., Any], Callable[..., Any]]:
    """A package's `__all__`, `__getattr__` and `__dir__`, from the names in each of its modules.

    A module with no names listed is itself the public name.
    """
    module_of = {name: module for module, members in names.items() for name in members or (module.rpartition(".")[2],)}

    def get(name: str) -> Any:
        if name not in module_of:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        module = importlib.import_module(f"{package}.{module_of[name]}")
        value = getattr(module, name) if names[module_of[name]] else module
        setattr(sys.modules[package], name, value)
        return value

    return sorted(module_of), get, lambda: sorted(module_of)
