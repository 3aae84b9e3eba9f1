variable "app_name" {
  description = "The application's name."
  type        = string
  default     = "cluster-dns"
}

variable "base" {
  description = "The base to deploy on."
  type        = string
  default     = "ubuntu@24.04"
}

variable "channel" {
  description = "The Charmhub channel."
  type        = string
  default     = "latest/stable"
}

variable "config" {
  description = "The charm's options."
  type        = map(string)
  default     = {}
}

variable "constraints" {
  description = "Juju constraints."
  type        = string
  default     = null
}

variable "machines" {
  description = "Machines to place units on, in place of units."
  type        = set(string)
  default     = null
}

variable "model_uuid" {
  description = "The model to deploy to."
  type        = string
}

variable "revision" {
  description = "The charm's revision; null takes the channel's latest."
  type        = number
  default     = null
}

variable "trust" {
  description = "Whether the charm may use its service account, on a Kubernetes model."
  type        = bool
  default     = false
}

variable "units" {
  description = "The number of units."
  type        = number
  default     = 1
}
