"""The hook runner: it runs a charm as Juju does, one process a hook. It is no Juju controller."""

from lab.juju.application import ActionError, Application, HookError

__all__ = ["ActionError", "Application", "HookError"]
