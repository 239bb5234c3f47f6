# What builds conda/recipe.yaml.
channels: [conda-forge]
dependencies:
  - rattler-build=0.63
