"""The DNS that was there before: found, inherited from, retired, and given back."""
