"""A module for each hop of a query, whose `check` yields what is wrong there."""
