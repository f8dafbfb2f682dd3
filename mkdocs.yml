site_name: otel_diag
strict: true
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
theme:
  name: material
  font: false # The site loads nothing from other hosts.
  features: [content.code.copy, navigation.sections]
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
    - media: "(prefers-color-scheme: dark)"
      scheme: slate
markdown_extensions: [pymdownx.superfences]
nav:
  - Start: index.md
  - Tutorial: tutorial.md
  - How-to guides:
      - how-to/torch-diagnostics.md
      - how-to/nxp-logger.md
      - how-to/configure.md
      - how-to/converters.md
      - how-to/own-converter.md
      - how-to/integration.md
      - how-to/jaeger.md
      - how-to/pytest-and-notebooks.md
      - how-to/ci.md
      - how-to/workers.md
      - how-to/services.md
      - how-to/deployment.md
  - Reference:
      - reference/commands.md
      - reference/api.md
      - reference/integration-api.md
      - reference/json.md
      - reference/settings.md
      - reference/attributes.md
      - reference/error-codes.md
      - reference/privacy.md
      - reference/side-effects.md
      - reference/platforms.md
      - reference/performance.md
  - Explanation:
      - explanation/finding-the-node.md
      - explanation/verdicts.md
      - explanation/fixes.md
      - explanation/crashes-and-hangs.md
      - explanation/delivery.md
      - explanation/accuracy.md
