"""The base of every value that is stored."""

from typing import Any, Self

import msgspec


class Frozen(msgspec.Struct, frozen=True, omit_defaults=True):
    def replace(self, **changes: Any) -> Self:
        return msgspec.structs.replace(self, **changes)
