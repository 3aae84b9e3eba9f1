"""From settings and the record to manifests. Nothing here touches the cluster."""
