site_name: bagwood
use_directory_urls: false  # The pages then open from a folder, with no server.
exclude_docs: |
  *.py
  __pycache__/

theme:
  name: readthedocs
  highlightjs: false  # It would be loaded from another host.
  navigation_depth: 2
extra_css: [theme/manual.css]

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.highlight: {noclasses: true}
  - pymdownx.superfences

hooks: [docs/theme/source_pages.py]

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            extensions: [docs/theme/members.py]
            docstring_style: numpy
            docstring_options: {warn_missing_types: false}
            docstring_section_style: list
            filters: ["!^_"]
            inherited_members: true
            merge_init_into_class: true
            separate_signature: true
            line_length: 80
            show_bases: false
            show_if_no_docstring: true
            show_labels: false
            show_root_heading: true
            show_root_full_path: false
            show_source: false

nav:
  - Start: index.md
  - how-a-forest-works.md
  - decisions.md
  - Models:
      - forests.md
      - auto.md
      - bagging.md
      - id3-and-c45.md
      - adaboost.md
      - gradient-boosting.md
      - survival.md
      - outliers.md
  - Analysis:
      - out-of-bag.md
      - selection-and-tuning.md
      - uncertainty.md
      - explanations.md
      - proximity-and-imputation.md
      - bootstrap.md
  - In and out:
      - command.md
      - tables.md
      - files.md
      - report.md
      - model-file.md
      - export.md
      - dask.md
  - Background:
      - from-scikit-learn.md
      - chinese-terms.md
      - performance.md
      - performance-of-the-blend.md
      - performance-of-the-rest.md
      - limits.md
      - architecture.md
  - API reference:
      - reference/index.md
      - reference/forests.md
      - reference/auto.md
      - reference/survival.md
      - reference/trees.md
      - reference/bagging.md
      - reference/boosting.md
      - reference/error.md
      - reference/selection.md
      - reference/explanations.md
      - reference/rows.md
      - reference/files.md
      - reference/distributed.md
