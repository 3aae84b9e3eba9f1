"""The hook runner: it runs a charm as Juju does, one process a hook. It is no Juju controller."""

from lab.juju.application import ActionError, Application, Hook, HookError

__all__ = ["ActionError", "Application", "Hook", "HookError"]
