version: "2"

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - durationcheck
    - errorlint
    - gocritic
    - intrange
    - misspell
    - nolintlint
    - unconvert
    - unparam
    - usestdlibvars
    - wastedassign
  settings:
    nolintlint:
      require-explanation: true
      require-specific: true
    errcheck:
      exclude-functions:
        - (github.com/jackc/pgx/v5.Tx).Rollback
  exclusions:
    presets:
      - std-error-handling # unchecked Close, Print and Remove

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
