def clear_dns(cluster):
    """Leave a disposable real cluster with no DNS, and with nothing of the charm's."""
    kinds = "deployment,daemonset,pod,service,configmap,serviceaccount,pdb,clusterrole"
    for labels in ("cluster-dns/owned", "k8s-app=kube-dns"):
        cluster.kubectl("delete", f"{kinds},clusterrolebinding", "-l", labels)
