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
  - Your question:
      - which-coefficient.md
      - reliability.md
      - scales.md
      - diaries.md
      - calibrate.md
      - facets.md
      - estimate.md
      - job-centres.md
  - In and out:
      - input.md
      - reports.md
      - running.md
      - other-tools.md
  - Methods and evidence:
      - methods/sum-scores.md
      - validation/sum-scores.md
      - methods/diaries.md
      - methods/ordinal.md
      - methods/bayes.md
      - methods/item-response.md
      - methods/population.md
      - benchmarks.md
  - Look-up:
      - reference.md
      - limits.md
      - architecture.md
