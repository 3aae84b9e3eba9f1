"""Text as people type it, for options, Corefiles and the parameters of actions alike."""
