"""Real traffic: sample the queries of workloads, and keep the names that are in use.

Any pod can choose these names, so all here is bounded, and takes them as untrusted text.
"""
