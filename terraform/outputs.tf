output "app_name" {
  description = "The application's name."
  value       = juju_application.cluster_dns.name
}

output "provides" {
  description = "The endpoints that it provides."
  value = {
    cos_agent         = "cos-agent"
    dns_provider      = "dns-provider"
    dns_record        = "dns-record"
    grafana_dashboard = "grafana-dashboard"
    metrics_endpoint  = "metrics-endpoint"
  }
}

output "requires" {
  description = "The endpoints that it requires."
  value = {
    certificates = "certificates"
    kube_control = "kube-control"
  }
}
