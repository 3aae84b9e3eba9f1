status:
  description: Show what serves DNS, whether it is well, and each pod's state.
  additionalProperties: false
plan:
  description: |
    Show what applying the options would change, and whether it would go through. It writes
    nothing, unless it is to run a canary.
  params:
    canary:
      type: boolean
      default: false
      description: Also test the change on one real pod that gets no client's query, and fail if it would not go through.
    options:
      type: string
      default: ""
      description: "Options to try over the present ones, e.g. `dns-provider=kube-dns` or YAML."
  additionalProperties: false
verify:
  description: |
    Test that DNS answers all that Kubernetes requires. The Service and each pod are asked for
    every record type of its DNS specification, an outside name, and a sample of your own zones
    and records, over UDP and TCP. Two Services are made for this, and removed.
  params:
    outside-name:
      type: string
      default: example.com
      description: A name outside the cluster that should resolve. Empty skips it.
  additionalProperties: false
resolve:
  description: Ask the Service and each pod for one name.
  params:
    name:
      type: string
      description: The whole name; no search path is applied. An address asks for its name.
    type:
      type: string
      default: A
      description: The record type.
  required: [name]
  additionalProperties: false
diagnose:
  description: |
    Follow a query through each hop, and say where it fails and what to do. It works on DNS that is
    not managed too, and changes nothing unless `nodes` is set.
  params:
    name:
      type: string
      default: ""
      description: Also say which rule answers this name, and where it is sent.
    pod:
      type: string
      default: ""
      description: Also check why this pod, given as namespace/name, cannot resolve.
    nodes:
      type: boolean
      default: false
      description: Also ask the DNS Service from up to 20 nodes, through a short-lived pod on each, and from beside `pod`.
    outside-name:
      type: string
      default: example.com
      description: A name outside the cluster that must resolve. Empty, if there is none.
    seconds:
      type: integer
      default: 0
      description: Go on measuring for this long, for a fault that comes and goes. Up to 60, or 900 for the command.
  additionalProperties: false
top:
  description: |
    Sample real queries now, and show who asks for what. That is the busiest names and workloads,
    failures, slow names and search-path waste. One more DNS pod joins the Service for that time,
    and logs its queries.
  params:
    seconds:
      type: integer
      default: 15
      description: For how long to sample, from 1 to 60.
  additionalProperties: false
show-config:
  description: Show what is served, and where each part came from.
  additionalProperties: false
export:
  description: Write what is served as a config file, which gives the same answers on an empty cluster.
  additionalProperties: false
rollback:
  description: Undo the last change, or drop it if it has not finished. That lasts until you correct the options.
  params:
    revision:
      type: [string, number]  # an id may be all digits
      default: ""
      description: Go back to this revision instead, by the id that `history` shows.
    change:
      type: integer
      minimum: 1
      description: Go back to what served before the change of this number.
    confirm:
      type: boolean
      default: false
      description: Go back even if a name would then stop resolving, or get another answer.
  additionalProperties: false
history:
  description: Show each change with its old and new values, newest first.
  params:
    limit:
      type: integer
      default: 20
      minimum: 1
      description: How many changes, and how many entries, to show.
    entry:
      type: integer
      minimum: 1
      description: Show one step of a change with all that it saved. 1 is the newest.
    change:
      type: integer
      minimum: 1
      description: Show the change of this number, with all that it saved.
  additionalProperties: false
reconcile:
  description: Repair DNS now, and try again whatever has failed.
  params:
    confirm:
      type: boolean
      default: false
      description: Let a held change through, and accept the losses that `status` shows for it.
  additionalProperties: false
restart:
  description: Replace every DNS pod, through a canary and a drain.
  additionalProperties: false
hand-back:
  description: |
    Bring back the DNS that was taken over, as it was, unless it would lose a name in use. What has
    been deleted of it is made again from the saved copy. It needs dns-provider=none, which the
    command sets by itself.
  params:
    confirm:
      type: boolean
      default: false
      description: Accept what handing back loses. After a hold, only the losses that were shown.
  additionalProperties: false
inherit:
  description: Read the settings of the DNS that was taken over again. Other DNS behind the Service is taken over.
  params:
    clear:
      type: boolean
      default: false
      description: Forget the inherited settings instead, leaving the options and the defaults.
  additionalProperties: false
recommend-resources:
  description: Show the CPU and memory that DNS uses, and the `resources` that would fit.
  additionalProperties: false
