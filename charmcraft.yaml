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
    build-environment:
      # Take the wheels, which exist for both platforms, rather than compile each library.
      - PIP_NO_BINARY: ":none:"
  # The python plugin copies only src/ and lib/, so these two need parts of their own.
  templates:
    plugin: dump
    source: templates
    organize:
      "*": templates/
  icon:
    plugin: dump
    source: icon.svg
    source-type: file
