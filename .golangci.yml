version: "2"
run:
  build-tags:
    - install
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
    gocritic:
      disabled-checks:
        - captLocal # gopher-lua's state is L by convention
    revive:
      enable-default-rules: true
      rules:
        - name: redefines-builtin-id # CompareAndSwap's old and new
          disabled: true
formatters:
  enable:
    - gofmt
