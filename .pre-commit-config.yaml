# Install with `uvx pre-commit install`. The hooks use the versions in uv.lock, as CI does.
repos:
  - repo: local
    hooks:
      - id: ruff-check
        name: ruff check
        entry: uv run ruff check --fix
        language: system
        types: [python]
      - id: ruff-format
        name: ruff format
        entry: uv run ruff format
        language: system
        types: [python]
      - id: types-and-imports
        name: mypy and import-linter
        entry: uv run nox -s types imports
        language: system
        types: [python]
        pass_filenames: false
