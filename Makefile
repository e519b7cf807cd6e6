VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null)
LDFLAGS := -X github.com/rung/rung/internal/version.described=$(VERSION)
TOOLS   := $(CURDIR)/bin/tools

# The seed of every property test. With 0 each run draws its own.
export RAPID_SEED ?= 1

.PHONY: build macos demo package test test-stalls test-race test-package test-upgrade test-vm test-install frameworks test-frameworks bench-frameworks test-yarn bench-yarn spark-plugin soak fuzz lint generate bench bench-peers-host bench-peers-v2 bench-peers bench-all clean

# bin/rung, bin/rungd and bin/rung-init. Go's own cache decides what is stale.
# Tasks run rung inside their images, so it must need no C library.
build:
	go build -buildvcs=false -ldflags '$(LDFLAGS)' -o bin/ ./cmd/rungd ./cmd/rung-init
	CGO_ENABLED=0 go build -buildvcs=false -ldflags '$(LDFLAGS)' -o bin/ ./cmd/rung

# The rung command for Macs, in dist/darwin-ARCH/.
macos:
	for arch in arm64 amd64; do \
		CGO_ENABLED=0 GOOS=darwin GOARCH=$$arch go build -buildvcs=false -ldflags '$(LDFLAGS)' -o dist/darwin-$$arch/rung ./cmd/rung || exit; \
	done

# The word count on an embedded cluster. INPUT=DIR counts a folder of your own.
demo: build
	@examples/wordcount/demo.sh "$$INPUT"

# A deb, an rpm and a tarball in dist/. ARCH=arm64 needs a cross compiler.
package: build bin/tools/nfpm
	VERSION='$(VERSION)' packaging/build.sh dist deb rpm tar

# Many tests spend most of their time waiting, so more run at once than there are cores.
PARALLEL ?= $(shell expr $$(nproc) + 4)

# Every test that needs only this host. Go's test cache cannot see a change to
# the binaries, hence -count=1.
test: build
	RUNG_TEST_BIN='$(CURDIR)/bin' go test -count=1 -parallel=$(PARALLEL) -timeout=40m ./...

# The same, with all of each package's processes stopped for 2 to 4 s now and then.
# SEED=N chooses the moments. PACKAGES=./e2e and RUN=REGEXP narrow it.
test-stalls: build
	go build -buildvcs=false -o '$(TOOLS)/' ./e2e/stall
	RUNG_TEST_BIN='$(CURDIR)/bin' go test -count=1 -parallel=$(PARALLEL) -timeout=60m -run='$(RUN)' \
		-exec "unshare --pid --fork --kill-child --mount-proc '$(TOOLS)/stall' -seed $(or $(SEED),1)" $(or $(PACKAGES),./...)

# The same under the race detector. The daemons are often killed, so their reports go to files.
test-race: build
	rm -rf bin/race
	go build -race -buildvcs=false -o bin/race/ ./cmd/rung ./cmd/rungd
	cp bin/rung-init bin/race
	RUNG_TEST_BIN='$(CURDIR)/bin/race' GORACE='atexit_sleep_ms=0 log_path=$(CURDIR)/bin/race/report' go test -race -count=1 -timeout=40m ./...
	@! grep -hs '' bin/race/report.*

# The packages and `go install`, without installing anything on this host.
test-package: build bin/tools/nfpm
	e2e/install/on-host.sh

# A live cluster of the first release, upgraded to this build. It needs the git history.
FIRST_RELEASE := 4486a1db5bd6558faef8fb10b8a12151acade56c
test-upgrade: build bin/first-release/rungd
	RUNG_TEST_BIN='$(CURDIR)/bin' go test -count=1 ./e2e/upgrade -release '$(CURDIR)/bin/first-release'

# A release never changes, so it is built once.
bin/first-release/rungd:
	@git cat-file -e '$(FIRST_RELEASE)^{commit}' || { echo 'the first release is not in this clone; run `git fetch --unshallow`' >&2; exit 1; }
	rm -rf '$(@D)' '$(@D)-source'
	mkdir -p '$(@D)-source'
	git archive $(FIRST_RELEASE) | tar -x -C '$(@D)-source'
	$(MAKE) -C '$(@D)-source' build VERSION=first-release
	mv '$(@D)-source/bin' '$(@D)'
	rm -rf '$(@D)-source'

# The deb under systemd, in a QEMU guest. CGROUP=1 boots it with cgroup v1.
test-install: build bin/tools/nfpm
	e2e/install/guest.sh

# Isolation and recovery on cgroup v2 and systemd, in a QEMU guest.
# PACKAGES=./agent and RUN=REGEXP narrow it.
test-vm: build
	e2e/guest/go-test.sh

# The real binaries under random faults. FOR=30m sets how long, and SEED=N which.
soak: build
	RUNG_TEST_BIN='$(CURDIR)/bin' go test -count=1 -timeout=0 -v ./e2e/soak -for $(or $(FOR),10m) -seed $(or $(SEED),1)

# bin/rung-spark.jar. It needs javac, and $SPARK_HOME or pyspark.
spark-plugin:
	integrations/spark/build.sh bin/rung-spark.jar

frameworks: build
	e2e/frameworks/install.sh
	PATH=/opt/rung-test/python/bin:"$$PATH" SPARK_HOME= $(MAKE) spark-plugin

FRAMEWORKS = RUNG_TEST_BIN='$(CURDIR)/bin' go test -tags=frameworks -count=1 -timeout=60m

# Installs Spark, Open MPI, Dask, R and Snakemake, and runs each on two agents. Then runs their guide, and Jupyter's.
test-frameworks: frameworks
	$(FRAMEWORKS) -v -run='$(RUN)' ./e2e/frameworks
	$(FRAMEWORKS) -v -run='$(or $(RUN),Pages)/guides/(frameworks|notebook)' ./e2e/manual

# A table of each one's time to its first result, beside its local mode. ROUNDS=1 is quicker.
bench-frameworks: frameworks
	$(FRAMEWORKS) -run='^$$' -bench='FirstResult/$(RUN)' -benchtime=$(or $(ROUNDS),3)x ./e2e/frameworks

YARN = RUNG_TEST_BIN='$(CURDIR)/bin' go test -tags=yarn -count=1 -timeout=60m

# Installs Spark, Flink and Hadoop's commands, and runs each against two agents. RUN=Short is the part that CI runs.
test-yarn: build
	e2e/yarn/install.sh $(if $(filter Short,$(RUN)),short)
	$(YARN) -v -run='$(RUN)' ./e2e/yarn

# Containers a second, a container's start, and the share of Spark Pi's time that is Rung's own. ROUNDS=1 is quicker.
bench-yarn: build
	$(BENCH) ./bench/yarn ./yarn/shuffle
	e2e/yarn/install.sh
	$(YARN) -run='^$$' -bench='$(or $(RUN),.)' -benchtime=$(or $(ROUNDS),3)x ./e2e/yarn

# Each fuzz target in turn, for FOR=10s. RUN=REGEXP narrows them. `make test` runs only their seeds.
fuzz:
	@grep -rHo --include='*_test.go' '^func Fuzz\w*' . | sed 's|/[^/]*:func | |' | grep -E '$(RUN)' | sort | while read -r dir name; do \
		echo "$$name"; go test -run='^$$' -fuzz="^$$name\$$" -fuzztime=$(or $(FOR),10s) -fuzzminimizetime=100x -parallel=1 "$$dir" || exit; \
	done

lint: bin/tools/golangci-lint
	go vet ./...
	'$(TOOLS)/golangci-lint' run

# The Go code for the .proto files, which is committed.
generate: bin/tools/buf bin/tools/protoc-gen-go bin/tools/protoc-gen-go-grpc
	cd api && PATH='$(TOOLS)':"$$PATH" buf generate
	cd yarn/hadooppb && PATH='$(TOOLS)':"$$PATH" buf generate

BENCH = RUNG_TEST_BIN='$(CURDIR)/bin' go test -run='^$$' -bench='$(or $(RUN),.)' -benchtime=1x -timeout=30m -p=1

# One node against its targets. RUN=REGEXP narrows any of these.
bench: build
	$(BENCH) ./bench/launch

# Rung beside crun, runc, bubblewrap and a bare fork and exec, into bench/out/peers.json.
bench-peers-host: build
	.ci/apt-install crun runc bubblewrap
	$(BENCH) ./bench/peers

# Rung beside a bare fork and exec on cgroup v2, in the guest, into bench/out/peers-v2.json.
bench-peers-v2: build
	bench/guest/ratios.sh

# The rows of this host, and then Rung beside Slurm and Nomad in the guest, into bench/out/guest.json.
bench-peers: bench-peers-host
	bench/guest/run.sh

# Every benchmark that needs only this host.
bench-all: build
	$(BENCH) ./bench/... ./internal/bundle

clean:
	rm -rf bin dist bench/out

# Each tool is pinned by a module of its own, so that its dependencies never
# move the product's.
bin/tools/%: tools/%/go.mod tools/%/go.sum
	go build -C tools/$* -buildvcs=false -o '$(TOOLS)/' tool
	@touch $@
