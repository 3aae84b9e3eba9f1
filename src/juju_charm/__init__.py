"""All that knows of Juju. Modules that every unit loads import nothing heavy."""
