CACHE := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/hookguard
export PATH := $(PATH):$(CACHE)/bin

GOLANGCI_LINT_VERSION := 2.12.2
GOLANGCI_LINT_DIR := $(CACHE)/golangci-lint-$(GOLANGCI_LINT_VERSION)
GOLANGCI_LINT := $(GOLANGCI_LINT_DIR)/bin/golangci-lint
FUZZTIME ?= 30s
DEMO_PORT ?= 8080
BENCH ?= Standard|Options|LargeBodies|OneConnection|Backlog|MillionKeys|Uploads|Order|Search|SlowModel|PackedFailures|SlowReaders|IdleRoutes
MODEL_SERVERS := llama.cpp-9222 ollama-0.24.0
OLDEST_REDIS := redis-server-6.2.5
OTHER_REDISES := redis-server-7.0.0 redis-server-8.8.0 valkey-server-9.1.0

.PHONY: build run demo test test-e2e test-versions test-redis-versions n8n model-servers test-build chaos chaos-long chaos-plain chaos-power chaos-reloads bench soak lint fuzz xcaddy redis-server test-tools golangci-lint

build:
	go build -o bin/caddy ./cmd/caddy

# Caddyfile.example, on Redis if REDIS_URL is set, before n8n if N8N_URL is, and following its runs if N8N_API_KEY is too.
# Caddy reads REDIS_URL at run time, so its password stays out of the loaded config.
run: build
	$(if $(value REDIS_URL),HOOKGUARD_STORE='redis {env.REDIS_URL}') \
	$(if $(value N8N_URL),HOOKGUARD_UPSTREAM="$${N8N_URL%/}") \
	$(if $(and $(value N8N_URL),$(value N8N_API_KEY)),HOOKGUARD_FOLLOW='import follow') \
	exec bin/caddy run --config Caddyfile.example --adapter caddyfile

# A flaky receiver, some traffic and the console, for an hour at most.
demo: build
	go build -o bin/demo ./tools/demo
	exec bin/demo -caddy bin/caddy -port $(DEMO_PORT)

test: test-tools
	go test -race -timeout 15m ./...

# Before a real n8n and real model servers. The first run installs two versions of n8n, each of which takes 3 GB and about 10 minutes.
test-e2e: n8n-1.123.81 model-servers
	@tools/install.sh "$(CACHE)" redis-server initdb postgres chromium
	go test -race -count=1 -timeout 90m -v -tags e2e -skip OtherVersions ./e2e $(E2E_FLAGS)

# Before three more: one before 2.37, the oldest that works, and one that is too old.
test-versions: redis-server n8n-2.36.8 n8n-1.113.3 n8n-1.110.1
	go test -race -count=1 -timeout 60m -v -tags e2e -run OtherVersions ./e2e

# The Redis store's tests on conda-forge's builds, which needs micromamba.
# On the oldest, without those that need Redis 7: for cluster-port, ACL DRYRUN, and min-replicas-to-write in scripts.
test-redis-versions: $(addprefix test-on-,$(OLDEST_REDIS) $(OTHER_REDISES))

test-on-$(OLDEST_REDIS): REDIS_FLAGS = -skip 'Conformance/cluster|InAnotherSlot|DefaultUser|RefusesWrites'

test-on-%:
	@[ -x "$(CACHE)/$*/bin/redis-server" ] || \
	micromamba create -y -q -p "$(CACHE)/$*" --override-channels -c conda-forge $(subst -server-,-server=,$*)
	PATH="$(CACHE)/$*/bin:$$PATH" go test -race -count=1 ./internal/store/redisstore $(REDIS_FLAGS)

n8n:
	e2e/n8n/setup.sh install "$(CACHE)/n8n"

# conda-forge's builds, which needs micromamba. Each has a folder of its own, or Ollama would load llama.cpp's libraries and crash.
model-servers:
	@for server in $(MODEL_SERVERS); do [ -d "$(CACHE)/$$server/bin" ] || \
	micromamba create -y -q -p "$(CACHE)/$$server" --override-channels -c conda-forge "$${server%-*}=$${server##*-}=cpu*" || exit; done

# They share the node of the pinned version.
n8n-%: n8n
	PATH="$(CACHE)/n8n/bin:$$PATH" N8N_VERSION=$* e2e/n8n/setup.sh install "$(CACHE)/$@"

# Builds outside the checkout, by xcaddy and from a clone of the last commit.
test-build: redis-server
	go test -race -count=1 -timeout 30m -v -tags build ./e2e

# The crash ledger. Its parts would slow each other, so don't use -j. chaos-long and chaos-power need root on Linux.
# CHAOS_FLAGS can override a part's flags, or pick a set-up: -run MixedLedger/redis
CHAOS = GOGC=400 HOOKGUARD_BINARY="$(CURDIR)/bin/caddy" go test -count=1 -timeout 90m -v -tags chaos ./chaos -transit 500ms -seed 1

chaos: chaos-power chaos-reloads chaos-plain chaos-long

chaos-long: build redis-server
	$(CHAOS) -run MixedLedger -events 1000000 -faults 1000 -power-cuts $(CHAOS_FLAGS)

chaos-plain: build redis-server
	$(CHAOS) -run PlainLedger -events 40000 -faults 40 $(CHAOS_FLAGS)

chaos-power: build redis-server
	go test -count=1 -v -tags chaos ./internal/testkit -run PowerCut
	$(CHAOS) -run 'NoFsyncLedger|PowerCut' -events 10000 -faults 10 $(CHAOS_FLAGS)

chaos-reloads: build
	$(CHAOS) -run Reloads -reloads 50 $(CHAOS_FLAGS)

# BENCH picks benchmarks by name. BENCH_FLAGS can add -rounds, -round, -soak and -profiles.
bench: build redis-server
	HOOKGUARD_BINARY="$(CURDIR)/bin/caddy" go test -run '^$$' -bench '$(BENCH)' -benchtime 1x -timeout 60m -v ./bench $(BENCH_FLAGS)

soak: BENCH = Soak
soak: bench

lint: golangci-lint
	"$(GOLANGCI_LINT)" run

fuzz:
	go test -run '^$$' -fuzz '^FuzzIdentify$$' -fuzztime $(FUZZTIME) ./idempotency
	go test -run '^$$' -fuzz '^FuzzContent$$' -fuzztime $(FUZZTIME) ./idempotency
	go test -run '^$$' -fuzz '^FuzzJSON$$' -fuzztime $(FUZZTIME) ./idempotency
	go test -run '^$$' -fuzz '^FuzzVerify$$' -fuzztime $(FUZZTIME) ./internal/provider
	go test -run '^$$' -fuzz '^FuzzCut$$' -fuzztime $(FUZZTIME) ./internal/split

xcaddy:
	mkdir -p bin
	go run ./tools/xcaddy -config xcaddy.json -output bin/caddy

redis-server:
	@tools/install.sh "$(CACHE)" redis-server

test-tools:
	@tools/install.sh "$(CACHE)" redis-server prometheus promtool chromium temporal

# Building it takes minutes, so conda-forge's build comes first.
golangci-lint:
	@[ -x "$(GOLANGCI_LINT)" ] || \
	{ command -v micromamba >/dev/null && \
	micromamba create -y -q -p "$(GOLANGCI_LINT_DIR)" --override-channels -c conda-forge golangci-lint=$(GOLANGCI_LINT_VERSION); } || \
	GOBIN="$(GOLANGCI_LINT_DIR)/bin" go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$(GOLANGCI_LINT_VERSION)
