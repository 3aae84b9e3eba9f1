"""The state machine: a pure function from what is wanted and what is there to the next step."""
