resource "juju_application" "cluster_dns" {
  name        = var.app_name
  model_uuid  = var.model_uuid
  config      = var.config
  constraints = var.constraints
  trust       = var.trust
  machines    = var.machines
  units       = var.machines == null ? var.units : null

  charm {
    name     = "cluster-dns"
    base     = var.base
    channel  = var.channel
    revision = var.revision
  }
}
