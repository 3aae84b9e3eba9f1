"""Have mypy check `Frozen.replace` and `Plan.with_record` as it checks `dataclasses.replace`.

Dataclasses themselves would add tens of milliseconds of class creation to every hook.
"""

from collections.abc import Callable

from mypy.nodes import ARG_NAMED_OPT, TypeInfo
from mypy.plugin import MethodSigContext, Plugin
from mypy.types import CallableType, FunctionLike, Instance, get_proper_type

_FROZEN = "cluster_dns.model.frozen.Frozen"
_RECORD = "cluster_dns.model.state.record.Record"


def _with_fields_of(struct: TypeInfo, signature: CallableType) -> FunctionLike:
    constructor = struct.get_method("__init__")
    fields = get_proper_type(constructor.type) if constructor else None
    if not isinstance(fields, CallableType):
        return signature
    names, types = fields.arg_names[1:], fields.arg_types[1:]
    return signature.copy_modified(types, [ARG_NAMED_OPT] * len(names), names)


def _replace(context: MethodSigContext) -> FunctionLike:
    receiver = get_proper_type(context.type)
    if isinstance(receiver, Instance) and receiver.type.has_base(_FROZEN):
        return _with_fields_of(receiver.type, context.default_signature)
    return context.default_signature


class TypedUpdates(Plugin):
    def get_method_signature_hook(
        self, fullname: str
    ) -> Callable[[MethodSigContext], FunctionLike] | None:
        if fullname.endswith(".Plan.with_record"):
            return self._with_record
        return _replace if fullname.endswith(".replace") else None

    def _with_record(self, context: MethodSigContext) -> FunctionLike:
        record = self.lookup_fully_qualified(_RECORD)
        assert record
        assert isinstance(record.node, TypeInfo)
        return _with_fields_of(record.node, context.default_signature)


def plugin(version: str) -> type[Plugin]:
    return TypedUpdates
