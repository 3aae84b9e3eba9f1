"""The base of every value that is stored or decided."""

from typing import Any, Self

import msgspec


class Frozen(msgspec.Struct, frozen=True, omit_defaults=True):
    def replace(self, **changes: Any) -> Self:
        """Return a copy with these fields changed. `lab/mypy_plugin.py` checks their types."""
        return msgspec.structs.replace(self, **changes)
