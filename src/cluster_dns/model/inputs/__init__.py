"""What the operator asks for: options, the settings that they come to, and actions."""
