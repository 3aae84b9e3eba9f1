# The name, summary and relations are in metadata.yaml.
type: charm
base: ubuntu@24.04
platforms:
  amd64:
  arm64:

parts:
  charm:
    plugin: python
    source: .
    python-requirements: [requirements.txt]
  # The python plugin copies only src/ and lib/.
  templates:
    plugin: dump
    source: templates
    organize:
      "*": templates/
