"""DNS itself: the providers, the Corefile, and asking real questions."""
