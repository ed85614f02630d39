site_name: bumpscope
strict: true
theme:
  name: readthedocs
  highlightjs: false
  navigation_depth: 2
hooks: [docs/site_pages.py]
exclude_docs: |
  site_pages.py
  __pycache__/
validation:
  anchors: warn
markdown_extensions:
  - pymdownx.superfences
  - tables
  - toc:
      permalink: true
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: null
            extensions: [docs/site_pages.py]
            filters: ["!^_"]
            inherited_members:  # Those that a Search has as an Excess.
              [mass, mass_error, width, interval, events, error, local_z, robust_z,
               smooth_global_z, rival]
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_if_no_docstring: true
            show_root_heading: true
            show_signature_annotations: true
            show_source: false
            signature_crossrefs: true
