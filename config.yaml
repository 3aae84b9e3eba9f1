# `make format` writes this from src/cluster_dns/options/declared.py.
options:
  dns-provider:
    type: string
    default: auto
    description: |
      auto, none, coredns or kube-dns. `auto` means "have DNS": the provider that is serving, else
      the last one that did, else CoreDNS. What `none` does is up to none-policy.
  none-policy:
    type: string
    default: handover
    description: |
      What dns-provider=none does with the charm's running DNS. `handover` keeps serving until
      your own pods answer behind the Service, then withdraws. `keep` leaves it running,
      unmanaged. `remove` removes it now, which is an outage unless something else serves.
  management-mode:
    type: string
    default: reconcile
    description: |
      `reconcile` undoes edits to the charm's objects, saving each in the history. `ensure-exists`
      keeps edits, recreates what is missing and carries out option changes. `paused` writes
      nothing, and still reports.
  handover-service:
    type: string
    default: ''
    description: |
      Under dns-provider=none, your own DNS Service as namespace/name. Once it answers, its
      address is published. The old address keeps answering for pods that are running.
  kubeconfig:
    type: secret
    description: |
      A Juju secret with the key `kubeconfig`. Unset, credentials come from the kube-control
      relation, the pod's service account, or the unit's own kubeconfig, in that order.
  deletion-protection:
    type: boolean
    default: false
    description: |
      Whether the API server denies deleting the DNS Service, as an installer does when its DNS is
      turned off.
  domain:
    type: string
    default: ''
    description: |
      The cluster domain. Empty keeps the one that is served, else cluster.local.
  service-ip:
    type: string
    default: ''
    description: |
      The address of a new DNS Service, or one of each family. Empty takes the tenth of the
      service range, else any free one. An existing Service never moves.
  image-registry:
    type: string
    default: ''
    description: |
      A registry mirror for every image, e.g. mirror.example:5000/k8s. Empty uses the one that
      kube-control names for the images that the charm itself picks.
  coredns-image:
    type: string
    default: ''
    description: |
      An image with its tag, a version such as 1.12.1, or `pinned` for the charm's own release.
      Empty keeps an inherited image, else takes the charm's own.
  kube-dns-version:
    type: string
    default: ''
    description: |
      A version such as 1.26.7, or `pinned` for the charm's own release. Empty keeps the inherited
      images, else takes the charm's own.
  replicas:
    type: string
    default: auto
    description: |
      A number, `auto` (as inherited, with its autoscaler or HPA, else 2), `proportional` (run the
      cluster-proportional-autoscaler) or `unmanaged` (someone else scales it).
  autoscaler:
    type: string
    default: ''
    description: |
      Parameters for replicas=proportional, e.g. `{nodesPerReplica: 8, min: 2, max: 20}`, or a
      ladder: `nodesToReplicas: [[1, 2], [64, 4]]`. Empty keeps an inherited rule, else gives one
      pod per 256 cores or 16 nodes, and two where there are two nodes.
  topology:
    type: string
    default: deployment
    description: |
      `deployment`, or `daemonset` for a pod on each node, which that node's queries prefer on
      Kubernetes 1.34 and later.
  node-cache:
    type: boolean
    default: false
    description: |
      Whether to run a cache on each node, which that node's queries go to first. It keeps cluster
      names for 5 s and others for 30 s, and needs Kubernetes 1.34.
  resources:
    type: string
    default: ''
    description: |
      Requests and limits for the main container, e.g. `requests: {cpu: 50m, memory: 70Mi}`, or
      the same under a container's name: coredns, kubedns, dnsmasq, sidecar, cache or autoscaler.
  node-selector:
    type: string
    default: ''
    description: |
      Node labels that DNS pods need, on top of any inherited, e.g. `pool=system`.
  tolerations:
    type: string
    default: ''
    description: |
      More tolerations, as in a pod spec or as `kubectl taint` writes them, e.g.
      `dedicated=dns:NoSchedule`.
  pod-template:
    type: string
    default: ''
    description: |
      YAML that is merged over the pod template, as `kubectl patch` does; `null` removes. It sets
      whatever has no option of its own.
  upstreams:
    type: string
    default: ''
    description: |
      Resolvers for outside names, each address[:port], tcp://address[:port] or
      tls://address[:port]#server-name; or `none`, for a cluster with no way out. Empty keeps what
      was inherited, else uses the node's own.
  upstream-ca:
    type: string
    default: ''
    description: |
      PEM certificates that TLS resolvers are checked against, in place of the image's own.
  forward-policy:
    type: string
    default: ''
    description: |
      How a resolver is picked from a list: random, round-robin or sequential. Empty keeps what
      the base config does. kube-dns has only sequential.
  stub-domains:
    type: string
    default: ''
    description: |
      Resolvers by zone, e.g. `corp.example: [10.0.0.2, 10.0.0.3:5353]`. One may be a Service, as
      namespace/name[:port], whose address is followed.
  records:
    type: string
    default: ''
    description: |
      Addresses by name, e.g. `db.example: 10.0.0.7`, the lines of a hosts file, or zone-file
      lines. A name may be a wildcard, as in `*.apps.example`.
  rewrites:
    type: string
    default: ''
    description: |
      Names that are answered as another, e.g. `db.example: db.prod.svc.cluster.local`, or a whole
      suffix, as in `*.old.example: *.new.example`. kube-dns can follow one only to a name in
      records.
  blocked-domains:
    type: string
    default: ''
    description: |
      Names that give NXDOMAIN, with all under them: a list, or a block list in the format of a
      hosts file, Adblock, dnsmasq, Unbound or a response policy zone.
  filter-aaaa:
    type: boolean
    default: false
    description: |
      Whether outside names get an empty AAAA answer, for a cluster with no way out over IPv6.
  required-names:
    type: string
    default: ''
    description: |
      Names that must resolve, each `name [TYPE] [answer]`. A change that would break one is held,
      and every hook and `verify` ask for them.
  delegated-zones:
    type: string
    default: ''
    description: |
      For each application on the dns-record relation, the zones in which it may ask for records,
      e.g. `shop: [shop.example]`.
  cache-ttl:
    type: int
    description: |
      The longest that an answer is cached, in seconds; 0 turns the cache off. Unset keeps what
      the base config does.
  log-queries:
    type: boolean
    description: |
      Whether to log every query. Unset keeps what the base config does.
  corefile:
    type: string
    default: ''
    description: |
      The base Corefile, in place of the inherited or built-in one. The options above are laid
      over it, and health, ready and prometheus are added if it lacks them.
  corefile-extra:
    type: string
    default: ''
    description: |
      Added to the base Corefile: directives go into its main block, and server blocks beside it.
  files:
    type: string
    default: ''
    description: |
      Files for the Corefile, as YAML of name and content. `corefile` and `corefile-extra` refer
      to each by its name.
  drain-seconds:
    type: int
    default: 10
    description: |
      The least time for which an old pod, the charm's or a predecessor's, answers once it has
      left the Service. While it still gets queries, it goes on for up to 60 s.
  sample-seconds:
    type: int
    default: 15
    description: |
      For how long real queries are sampled before a change that could break names which it does
      not list. If one of them would stop resolving, the change is held. 0 turns sampling off, and
      forgets the names.
  rollout-timeout:
    type: int
    default: 300
    description: |
      Seconds before a rollout counts as failed, judged at the next hook.
