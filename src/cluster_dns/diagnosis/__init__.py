"""Follow a query through any cluster's DNS, ours or not, and find the hop at which it fails.

`snapshot` reads the API. `measurements`, `zones`, `symptoms` and `node_probes` ask real questions.
Each module of `hops` then explains what they found at one hop. `run.diagnose` puts them together.
"""
