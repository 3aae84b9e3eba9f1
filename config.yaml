# `make format` writes this from src/cluster_dns/options/declared.py.
options:
  dns-provider:
    type: string
    default: auto
    description: |
      Which DNS server runs: auto, coredns, kube-dns or none. `auto` keeps the one that serves, or
      brings back the last one that did, or else starts CoreDNS. `none` gives DNS up, in the way
      that none-policy says.
  none-policy:
    type: string
    default: handover
    description: |
      What dns-provider=none does with the DNS that is running. `handover` keeps it serving until
      your own pods answer behind the Service. `keep` leaves it running, unmanaged. `remove`
      removes it now, which is an outage unless something else serves.
  management-mode:
    type: string
    default: reconcile
    description: |
      What happens to edits that are made by hand. `reconcile` undoes each, and saves it in the
      history. `ensure-exists` keeps them, but still recreates what is missing and applies
      options. `paused` writes nothing at all, and only reports.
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
      Whether the API server refuses to delete the DNS Service. Many installers delete it when
      their own DNS is turned off.
  domain:
    type: string
    default: ''
    description: |
      The cluster's domain. By default, the one that is served already, or else cluster.local.
  service-ip:
    type: string
    default: ''
    description: |
      The address for a new DNS Service, or one of each IP family. By default, the tenth address
      of the Service range, such as 10.96.0.10, or any free one if that is taken. An existing
      Service never moves.
  image-registry:
    type: string
    default: ''
    description: |
      A registry mirror to pull every image from, e.g. mirror.example:5000/k8s. By default, an
      inherited image keeps its registry, and the others use the mirror that kube-control names,
      if any.
  coredns-image:
    type: string
    default: ''
    description: |
      The CoreDNS to run: an image with its tag, a version such as 1.12.1, or `pinned` for the
      release that cluster-dns is tested with. By default, the inherited image, or else `pinned`.
  kube-dns-version:
    type: string
    default: ''
    description: |
      The kube-dns to run: a version such as 1.26.7, or `pinned` for the release that cluster-dns
      is tested with. By default, the inherited images, or else `pinned`.
  replicas:
    type: string
    default: auto
    description: |
      How many DNS pods run: a number, `auto`, `proportional` or `unmanaged`. `auto` keeps the
      inherited number or autoscaler, and is otherwise 2. `proportional` grows with the cluster.
      `unmanaged` leaves the number to you, or to your own autoscaler.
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
      The resolvers for names outside the cluster, each address[:port], tcp://address[:port] or
      tls://address[:port]#server-name. Use `none` for a cluster with no way out. By default, the
      inherited resolvers, or else each node's own.
  upstream-ca:
    type: string
    default: ''
    description: |
      PEM certificates that TLS resolvers are checked against, in place of the image's own.
  forward-policy:
    type: string
    default: ''
    description: |
      How a resolver is picked from a list: random, round-robin or sequential. By default, as the
      Corefile has it. kube-dns has only sequential.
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
      Names that must always resolve, each `name [TYPE] [answer]`. A change that would break one
      is held, and one that stops resolving is reported as an outage.
  accept-losses:
    type: string
    default: ''
    description: |
      What a change may lose without being held: names, zones as `*.zone`, and other losses by the
      key that `plan` prints. An entry that matches no loss is noted in the status.
  delegated-zones:
    type: string
    default: ''
    description: |
      For each application on the dns-record relation, the zones in which it may ask for records,
      e.g. `shop: [shop.example]`.
  cache-ttl:
    type: int
    description: |
      The longest that an answer is cached, in seconds. 0 turns the cache off. By default, as the
      Corefile has it.
  log-queries:
    type: boolean
    description: |
      Whether to log every query. By default, as the Corefile has it. For a short look, `top`
      needs no log.
  corefile:
    type: string
    default: ''
    description: |
      A whole Corefile, in place of the inherited or built-in one. The other options still apply
      on top of it, and health, ready and prometheus are added if it lacks them.
  corefile-extra:
    type: string
    default: ''
    description: |
      Text to add to the Corefile. Directives go into its main block, and server blocks beside it.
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
      For at least how many seconds an old pod goes on answering after it has left the Service.
      One that still gets queries then goes on for up to 60 s.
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
      For how many seconds new pods may take to start, before the change counts as failed. The old
      pods serve on either way.
