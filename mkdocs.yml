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
  - index.md
