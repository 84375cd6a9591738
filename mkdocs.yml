site_name: condquad
theme:
  name: readthedocs
  highlightjs: false
hooks: [docs/site.py]
exclude_docs: |
  site.py
  __pycache__/
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            docstring_options: {warnings: false}  # one entry may describe several arguments
            filters: ["!^_"]
            heading_level: 3
            merge_init_into_class: true
            show_root_heading: true
            show_source: false
nav:
  - index.md
  - Start here: [tutorial.md, guide.md, troubleshooting.md, glossary.md]
  - Using it: [inputs.md, outputs.md, questions.md, tails.md, outcomes.md, calibration.md, sensitivity.md, stochastic.md, solvers.md, studies.md, existing-runs.md, health-economics.md, priors.md, r.md]
  - Gallery: [gallery/clinic.md, gallery/outbreak.md, gallery/plate.md, gallery/trial.md, gallery/bioassay.md, gallery/cantilever.md, gallery/pipeline.md, gallery/influenza.md, gallery/catchment.md]
  - Reference: [reference.md, command-line.md, study-file.md, CHANGELOG.md]
  - How it works: [method.md, accuracy.md, benchmarks.md, performance.md, architecture.md]
