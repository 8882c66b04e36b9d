# SERVER=mariadb or SERVER=mysql chooses the database. By default: whichever is
# installed, or else the first that scripts/get-server can fetch.
SERVER ?= any

# Runs a command with a server at hand, unless the variable named has a DSN.
with_server = if [ -z "$$$(1)$$DATABUCKET_TEST_SERVER" ]; then \
	DATABUCKET_TEST_SERVER=$$(scripts/get-server $(SERVER)) || exit; export DATABUCKET_TEST_SERVER; fi;

.PHONY: demo test lint

demo:
	@$(call with_server,DATABUCKET_DSN) go run ./examples/zones

test:
	@$(call with_server,DATABUCKET_TEST_DSN) go run ./internal/cmd/withserver go test -race -count=1 -timeout=30m ./...
