"""From the options as they were typed to `Settings`."""
