from support.scenarios import *  # noqa: F403
