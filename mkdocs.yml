site_name: sngbm-plugins
theme:
  name: readthedocs
nav:
  - Home: index.md
  - Tutorial: tutorial.md
  - Guide: guide.md
  - Panels: forecast.md
  - Your config: configs.md
  - Families: families.md
  - Decisions: decisions.md
  - Serving: serving.md
  - Other tools: tools.md
  - Cluster: cluster.md
  - Method: method.md
  - Benchmarks: benchmarks.md
  - The papers: papers.md
  - API reference: api.md
validation:
  anchors: warn
  omitted_files: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_options:
              # Families and Spark's estimator document arguments that they take as keywords.
              warn_unknown_params: false
            show_root_heading: true
            show_source: false
            show_bases: false
            heading_level: 3
            filters: ["!^_"]
