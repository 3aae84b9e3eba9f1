"""What goes over each relation. Modules that every unit loads import nothing heavy."""
