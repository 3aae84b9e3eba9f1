"""No answer changes unasked: what a change would lose, by text and by answers, and the hold."""
