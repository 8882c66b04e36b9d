# SERVER=mariadb or SERVER=mysql chooses the database. By default: whichever is
# installed, or else the first that scripts/get-server can fetch.
SERVER ?= any
# Flags for the program or test that a target runs.
ARGS ?=
# The version that dist gives its programs and archives.
VERSION ?= $(shell git describe --tags --always --dirty)

MODULES = . torture bench browser
GOLANGCI_LINT ?= go run github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.15.0
# -trimpath keeps the paths of one machine out of the baseline.
APIDIFF = GOFLAGS=-trimpath go run golang.org/x/exp/cmd/apidiff@v0.0.0-20261121134650-e1094eeca1b5 -m

# Finds or fetches a server program, unless one is chosen already.
get_server = if [ -z "$$DATABUCKET_TEST_SERVER" ]; then \
	DATABUCKET_TEST_SERVER=$$(scripts/get-server $(SERVER)) || exit; export DATABUCKET_TEST_SERVER; fi;
# The same, unless the variable named has a DSN.
with_server = if [ -z "$$$(1)" ]; then $(get_server) fi;
get_lua = DATABUCKET_TEST_LUA=$$(scripts/get-server lua) || exit; export DATABUCKET_TEST_LUA;

.PHONY: demo page dist test test-torture test-lua test-install test-browser test-dist test-large test-cluster torture bench fleet lint api api-baseline

demo:
	@$(call with_server,DATABUCKET_DSN) go run ./examples/zones

page:
	@$(call with_server,DATABUCKET_DSN) go run ./internal/cmd/page $(ARGS)

dist:
	go run ./internal/cmd/dist -version '$(VERSION)' $(ARGS)

# Most tests wait for a server, so more of them run at once than there are cores. lint runs vet.
test:
	@$(call with_server,DATABUCKET_TEST_DSN) go run ./internal/cmd/withserver \
		go test -race -vet=off -count=1 -timeout=10m -p 4 -parallel 6 ./... $(ARGS)

# A short torture run with the crowds, the proof that its checks can fail, and a longer run of killed scripts.
test-torture:
	@$(get_server) go run ./internal/cmd/withserver sh -c \
		'go -C torture test -race -count=1 -timeout=20m . $(ARGS) && go test -count=1 ./cmd/databucket-world -run TradesSurviveKills -trades 2000'

# Our Lua beside Debian's lua5.1.
test-lua:
	@$(get_lua) go test -count=1 -v -run LuaAgrees ./multistate/internal/luavm $(ARGS)

test-install:
	@$(call with_server,DATABUCKET_TEST_DSN) go test -tags install -count=1 -timeout=30m -v ./internal/installtest

# The page in headless Chromium, and behind nginx. Both must be installed.
test-browser:
	@$(call with_server,DATABUCKET_TEST_DSN) go run ./internal/cmd/withserver go -C browser test -count=1 -timeout=20m . $(ARGS)

# Builds every archive, and runs this machine's outside the checkout.
test-dist:
	@$(call with_server,DATABUCKET_TEST_DSN) go test -tags install -count=1 -timeout=60m -v ./internal/cmd/dist $(ARGS)

# The tests on a million rows, which take minutes. One needs LibreOffice.
test-large:
	@$(call with_server,DATABUCKET_TEST_DSN) DATABUCKET_TEST_LARGE=1 go test -count=1 -timeout=60m -p 1 -v -run Large ./migrations ./history ./cmd/databucket

# Galera, or with SERVER=mysql Group Replication.
test-cluster: override SERVER := $(if $(filter mysql,$(SERVER)),mysql,galera)
test-cluster:
	@$(get_server) DATABUCKET_TEST_CLUSTER=1 go test -count=1 -p 1 -run TwoNodes ./migrations ./internal/sqlconn
	@$(get_server) go -C torture run . -nodes 3 -operations 10000 -faults 40 -handovers 200 -rewards 200 -crowd-calls 2 -crowd-timeout 30s $(ARGS)

torture:
	@$(get_server) go -C torture run . $(ARGS)

bench:
	@$(get_server) $(get_lua) go -C bench run . $(ARGS)

fleet:
	@$(get_server) go run ./examples/fleet $(ARGS)

lint:
	@for module in $(MODULES); do (cd $$module && echo "lint: $$module" && \
		go build -o /dev/null ./... && go vet ./... && go mod tidy -diff && $(GOLANGCI_LINT) run ./...) || exit; done

# apidiff succeeds whatever it finds, so its report decides.
api:
	@breaks=$$($(APIDIFF) -incompatible api/baseline.zip $$(go list -m)) || exit; \
		if [ -n "$$breaks" ]; then echo "api: incompatible changes:"; echo "$$breaks"; exit 1; fi

api-baseline: api
	$(APIDIFF) -w api/baseline.zip $$(go list -m)
