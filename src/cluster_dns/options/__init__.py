"""From the text of `juju config` to `Settings`."""
