site_name: ptokit
site_description: PTO tile kernels in Python, and exact selection operators built on them
# Pages link to each other as files, so the built site can be read without a server.
use_directory_urls: false

theme:
  name: material
  font: false  # The default fonts come from the network.
  features: [content.code.copy, navigation.sections]
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
      toggle: {icon: material/weather-night, name: Use the dark theme}
    - media: "(prefers-color-scheme: dark)"
      scheme: slate
      toggle: {icon: material/weather-sunny, name: Use the light theme}

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true}

validation:
  anchors: warn
  absolute_links: warn
  unrecognized_links: warn

nav:
  - Home: index.md
  - Selection:
      - operators.md
      - numpy.md
      - columns.md
      - groups.md
      - windows.md
      - torch.md
      - jax.md
      - beyond-memory.md
      - cli.md
      - performance.md
  - Kernels:
      - tutorial.md
      - expressions.md
      - language.md
      - simulator.md
      - debugging.md
      - checking.md
      - pto-text.md
      - cores.md
      - devices.md
      - formats.md
      - timing.md
      - export.md
      - ascend-routes.md
      - cuda.md
      - numerics.md
      - architecture.md
  - platforms.md
  - Instruction set:
      - reference/index.md
      - reference/support.md
      - reference/migration.md

# The index and the search lead to each instruction's page.
not_in_nav: /reference/*.md
