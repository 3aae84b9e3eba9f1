"""What an action asks of the state machine."""

from enum import StrEnum


class Request(StrEnum):
    RETRY = "retry"  # try again all that was given up on
    CONFIRM = "confirm"  # the same, and let a held change through
    RESTART = "restart"
    INHERIT = "inherit"
    FORGET = "forget"
    ROLL_BACK = "roll-back"
    HAND_BACK = "hand-back"
    RELEASE = "release"  # the application is being removed
