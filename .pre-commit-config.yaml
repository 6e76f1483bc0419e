# The checks of CI, with the tool versions of constraints.txt.
repos:
  - repo: local
    hooks:
      - id: lint
        name: ruff, mypy and the import contract
        entry: make lint
        language: system
        types: [python]
        pass_filenames: false
