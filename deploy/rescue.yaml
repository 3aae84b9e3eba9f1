# A CoreDNS that depends on nothing of the charm's, for an outage while Juju is down too.
# docs/recover.md says how to use it.
apiVersion: v1
kind: ServiceAccount
metadata: {name: dns-rescue, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: dns-rescue}
rules:
  - {apiGroups: [""], resources: [namespaces, services], verbs: [list, watch]}
  - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: dns-rescue}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: dns-rescue}
subjects: [{kind: ServiceAccount, name: dns-rescue, namespace: kube-system}]
---
apiVersion: v1
kind: ConfigMap
metadata: {name: dns-rescue, namespace: kube-system}
data:
  Corefile: |
    .:53 {
        errors
        ready
        reload
        kubernetes cluster.local in-addr.arpa ip6.arpa {
            fallthrough in-addr.arpa ip6.arpa
        }
        forward . /etc/resolv.conf
        cache 30
    }
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: dns-rescue, namespace: kube-system}
spec:
  replicas: 2
  selector: {matchLabels: {app: dns-rescue}}
  template:
    # With this role it also gets the queries of node caches, and of a Service that is narrowed.
    metadata: {labels: {app: dns-rescue, k8s-app: kube-dns, cluster-dns/role: server}}
    spec:
      serviceAccountName: dns-rescue
      priorityClassName: system-cluster-critical
      dnsPolicy: Default
      tolerations: [{operator: Exists, effect: NoSchedule}]
      volumes: [{name: config, configMap: {name: dns-rescue}}]
      containers:
        - name: coredns
          image: registry.k8s.io/coredns/coredns:v1.14.7
          args: [-conf, /etc/coredns/Corefile]
          volumeMounts: [{name: config, mountPath: /etc/coredns}]
          readinessProbe: {httpGet: {path: /ready, port: 8181}, periodSeconds: 2, timeoutSeconds: 5}
          lifecycle: {preStop: {sleep: {seconds: 10}}}
