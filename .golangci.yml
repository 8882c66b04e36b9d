version: "2"
linters:
  enable:
    - errorlint
    - gocritic
    - misspell
    - noctx
    - nolintlint
    - revive
    - rowserrcheck
    - unconvert
    - usetesting
    - wastedassign
  settings:
    errcheck:
      exclude-functions:
        - (*database/sql.DB).Close
        - (*database/sql.Conn).Close
        - (*database/sql.Rows).Close
        - (*github.com/databucket/databucket.Store).Close
        - (net.Conn).Close
        - os.RemoveAll
    revive:
      enable-default-rules: true
      rules:
        - name: redefines-builtin-id # CompareAndSwap's old and new
          disabled: true
formatters:
  enable:
    - gofmt
