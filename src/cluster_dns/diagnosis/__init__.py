"""Follow a query through any cluster's DNS, ours or not, and find the hop at which it fails.

`snapshot` reads the API, `measurements` asks the pods, and each module of `hops` judges one hop
from those two alone. `run.diagnose` puts them together.
"""
