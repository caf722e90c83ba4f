site_name: scalegauge
site_description: What questionnaire scores mean, and how far to trust them
theme:
  name: readthedocs
  highlightjs: false  # it would load a script from another host
use_directory_urls: false
strict: true
validation:
  omitted_files: warn
  anchors: warn
hooks:
  - docs/options_hook.py
exclude_docs: |
  *.py
  __pycache__/
nav:
  - Home: index.md
  - Getting started:
      - tutorial-multilevel.md
      - tutorial-job-centres.md
      - which-coefficient.md
      - other-tools.md
  - Analyses:
      - reliability.md
      - scales.md
      - diaries.md
      - ordinal.md
      - bayes.md
      - calibrate.md
      - facets.md
      - multilevel-rasch.md
      - estimate.md
  - In and out:
      - input.md
      - reports.md
      - study.md
      - app.md
      - parallel.md
  - Methods:
      - methods/sum-scores.md
      - methods/diaries.md
      - methods/ordinal.md
      - methods/item-response.md
      - methods/population.md
  - Validation:
      - validation/sum-scores.md
      - validation/diaries.md
      - validation/bayes.md
      - validation/ordinal.md
      - validation/item-response.md
      - validation/population.md
      - validation/strain.md
      - benchmarks.md
  - Look-up:
      - reference.md
      - limits.md
      - architecture.md
