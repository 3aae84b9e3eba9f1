"""The one comparison, which all that makes other pods serve goes through.

Its modules, in the order in which they run:

1. `change` says whether the operator asked for an answer to change.
2. `questions` chooses what to ask.
3. `sides` asks the old and the new pods. It does so through `asker`, as all other code does.
4. `judge` finds each answer kept, lost or unknown, as a client would.
5. `confirm` asks past both pods' caches, before a loss counts.

`compare` runs them, and gives the verdict.
"""
