- id: tfdata-migrate
  name: tfdata-migrate check
  description: Fail on TensorFlow queue pipelines and their faults, except those in the baseline.
  entry: tfdata-migrate check
  language: python
  files: (\.py|\.ipynb|(^|/)pyproject\.toml)$
  # A pipeline can span files, so the whole project is checked.
  pass_filenames: false
