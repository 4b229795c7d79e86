.PHONY: all test lint test-packages

all:
	@.ci/install-packages build
	cargo build --locked --release -p weft
	@echo "The weft command is target/release/weft."
	target/release/weft release build-configs/default.toml

test: lint
	cargo test --locked --workspace

lint: test-packages
	.ci/lint

test-packages:
	@.ci/install-packages test

.PHONY: bench-variant bench bench-osu bench-scale bench-instructions bench-objects bench-overlap bench-plots test-abi-diff

bench-variant: test-packages
	cargo build --locked --release -p weft
	target/release/weft build --prefix target/bench

BENCH_PREFIX = "$$(target/release/weft list --prefix target/bench --json | \
	python3 -c 'import json, sys; print(json.load(sys.stdin)[0]["prefix"])')"

# Weft beside four established MPIs; for example, make bench BENCH='--suite memory'
bench: bench-variant
	bench/compare --prefix $(BENCH_PREFIX) $(BENCH)

.PHONY: bench-host kit test-kit

# Every figure of this host's cores and GPU beside the peers'; for example, make bench-host BENCH='node --ranks 64'
bench-host:
	@.ci/install-packages build
	cargo build --locked --release -p weft
	bench/host --weft target/release/weft $(BENCH)

# The same as an archive, for a host that has no network and no Rust.
kit:
	@.ci/install-packages build
	cargo build --locked --release -p weft
	bench/kit target/release/weft target/weft-kit.tar.xz

# As root: the kit in another folder and as another user, and its GPU tests on the stand-in driver.
test-kit: test-packages
	cargo test --locked --test main kit:: -- --include-ignored

# The unchanged OSU binaries on Weft and three peers; for example, make bench-osu BENCH='latency --sizes 1:4096'
bench-osu: bench-variant
	bench/osu --prefix $(BENCH_PREFIX) $(BENCH)

# Start-up time and a job's memory from 16 to 160 ranks, and then shared memory and an empty poll up to 512.
bench-scale: bench-variant
	@.ci/install-packages sanitizers
	bench/scale --prefix $(BENCH_PREFIX) $(BENCH)
	bench/linear $(BENCH_PREFIX)

# The instructions of an 8-byte ping-pong, message rate and allreduce on each ABI.
bench-instructions: bench-variant
	@.ci/install-packages sanitizers
	bench/instructions $(BENCH_PREFIX)

# Ten times as many objects of each kind cost at most fifteen times the instructions; for example, BENCH='posted info-key'
bench-objects: bench-variant
	@.ci/install-packages sanitizers
	bench/objects --prefix $(BENCH_PREFIX) $(BENCH)

# How much of a 4 MiB transfer hides behind computing, without the progress thread and with it.
bench-overlap: bench-variant
	bin=$(BENCH_PREFIX)/bin && "$$bin/mpicc" -O2 bench/overlap.c -o target/overlap && \
	for transport in shm tcp; do for thread in off on; do for work in 2 8; do echo "$$transport, progress thread $$thread"; \
		WEFT_TRANSPORTS=$$transport WEFT_PROGRESS_THREAD=$$thread "$$bin/mpiexec" -n 2 target/overlap $$work || exit; done; done; done

# Measures again, and draws the plots of docs/performance.md.
bench-plots: bench-variant
	@.ci/install-packages bench
	for suite in shm tcp oversubscribed tools memory; do \
		bench/compare --prefix $(BENCH_PREFIX) --suite $$suite --save target/$$suite.json || exit; done
	bench/osu --prefix $(BENCH_PREFIX) --save target/osu.json
	mkdir -p docs/plots
	bench/plot docs/plots/compare.svg $(patsubst %,target/%.json,shm tcp oversubscribed tools memory)
	bench/plot docs/plots/osu.svg target/osu.json

.PHONY: bench-launch

# As root: start-up time and the head's bytes on 20 and 200 namespace hosts; for example, make bench-launch BENCH='10 50 250'
bench-launch: bench-variant
	bench/launch $(BENCH_PREFIX) $(BENCH)

.PHONY: bench-java

# What Java adds to C's ping-pong.
bench-java: test-packages
	cargo build --locked --release -p weft
	target/release/weft build tests/java/weft.toml --prefix target/bench-java
	bench/java target/bench-java/weft/*/gcc-nocuda-tcp

test-abi-diff: test-packages
	cargo test --locked --test main abi_diff -- --include-ignored

.PHONY: test-libfabric

# The whole transport suite under each played provider, and on Intel's real psm3 over sockets.
test-libfabric: test-packages
	cargo test --locked --test main -- transports::ofi --include-ignored

.PHONY: test-stacks test-crashes test-install

# Adopts four established MPIs, builds Open MPI, MPICH and their libraries from source, and builds with f2py and with cargo beside a second MPI.
test-stacks: test-packages
	cargo test --locked --test main -- toolchain::stacks toolchain::recipes wrappers::build_systems --include-ignored

# Kills weft build at 50 seeded times, and each step of a commit or a rollback. As root, for several users' prefix.
test-crashes: test-packages
	cargo test --locked --test main -- toolchain::transactions toolchain::no_exchange toolchain::history toolchain::sharing --include-ignored

# Installs weft with cargo from a clone, and runs a program from the tarball that it releases.
test-install: test-packages
	tests/toolchain/install-from-git

.PHONY: conformance conformance-variant test-mpi4py

conformance-variant: test-packages
	cargo build --locked --release -p weft
	target/release/weft build tests/conformance/weft.toml --prefix target/conformance/root

# MPICH's test suite; for example, make conformance CONFORMANCE='pt2pt --abi standard'
conformance: conformance-variant
	tests/conformance/run.py --prefix target/conformance/root/weft/*/gcc-nocuda-tcp $(CONFORMANCE)

# mpi4py's own tests, beside their results on MPICH and Open MPI; for example, make test-mpi4py MPI4PY='--ranks 2'
test-mpi4py: conformance-variant
	tests/conformance/mpi4py_suite.py --prefix target/conformance/root/weft/*/gcc-nocuda-tcp $(MPI4PY)

.PHONY: test-binaries

# As root: Debian's and conda-forge's applications beside their own MPIs, and programs built by every peer.
test-binaries: test-packages
	cargo test --locked --test main -- binaries:: --include-ignored

.PHONY: test-release

# As root: packages in a clean Debian, lintian and rpmlint, and releases of established MPIs.
test-release: test-packages
	@.ci/install-packages release
	cargo test --locked --test main -- release:: toolchain::upgrades --include-ignored

.PHONY: test-site

# As root, among a site's real tools: old glibc, module tools, compilers, EasyBuild, apt, dnf, pip and Apptainer.
test-site: test-packages
	@.ci/install-packages site
	cargo test --locked --test main site:: -- --include-ignored

.PHONY: test-aarch64

# As root: cross-compiles weft, and runs programs on a variant that it builds in an emulated guest.
test-aarch64: test-packages
	@.ci/install-packages aarch64
	tests/lab/on-aarch64 tests/runtime/on-another-processor

.PHONY: test-long docs

# Data of more than 2^31 elements, a million objects, a minute of threads, and files on NFS.
test-long: test-packages
	cargo test --locked --test main runtime:: -- --ignored --skip soak

docs:
	cargo run --locked -q -p weft-api --example procedures_page >docs/procedures.md
	cargo run --locked -q -p weft-settings --example settings_page >docs/settings.md

.PHONY: test-cluster

# Jobs and faults under real Slurm and Grid Engine, on four namespace hosts with sshd, and on 1,000 played hosts. Needs root.
test-cluster: test-packages
	cargo test --locked --test main launch:: -- --include-ignored
	cargo test --locked -p weft-launcher --test mpiexec tree:: -- --ignored

.PHONY: test-placement

# Generated command lines and host files, placed by Weft and by Hydra, Open MPI and Intel MPI. It needs micromamba.
test-placement: test-packages
	cargo test --locked -p weft-launcher --bin mpiexec tests::peers -- --ignored --nocapture

.PHONY: test-rdma

# The transport suite, memory and faults on emulated RDMA devices, in several boots of a guest.
test-rdma: test-packages
	cargo test --locked --test main rdma:: -- --include-ignored --skip rdma::guest:: --test-threads=1 --nocapture

.PHONY: test-cuda test-gpu

# On the stand-in for NVIDIA's driver: twelve variants, messages of 64 MiB, and Soft-RoCE.
test-cuda: test-packages
	cargo test --locked --test main cuda:: -- --include-ignored --nocapture --test-threads=1

# The tests of GPU buffers on this host's GPUs, then a benchmark.
test-gpu: test-packages
	TEST_ON_GPU=1 cargo test --locked --release --test main cuda::buffers -- --include-ignored --nocapture --test-threads=1

.PHONY: test-model test-costs test-scale test-sanitizers

# Each collective's result at 1,000 simulated ranks, and its steps and bytes at 10,000 against the cost that its row states.
# It also prints the cache lines that cross a modelled host's borders.
test-costs:
	WEFT_TEST_RANKS=1000 cargo test --locked -p weft-core collective -- --include-ignored --nocapture --skip timing::

# The modelled time of collectives on 1,024 hosts of 128 ranks at every length, and the connections and memory of sampled ranks there.
test-scale:
	cargo test --locked -p weft-core --lib timing:: -- --include-ignored --nocapture --test-threads 1
	cargo test --locked -p weft-core --lib scale:: -- --include-ignored --nocapture --test-threads 1

# Programs under valgrind and AddressSanitizer.
test-sanitizers: test-packages
	@.ci/install-packages sanitizers
	cargo test --locked --release --test main sanitizers -- --ignored --nocapture

.PHONY: test-loading

# Another MPI's programs on a variant, under real loaders, sanitizers and debuggers, and beside real Open MPI.
test-loading: test-packages
	@.ci/install-packages sanitizers
	cargo test --locked --test main launch::loaded -- --include-ignored

# The inlets, the boards, the sleep-and-wake protocol and shared reads, under loom. Each further preemption takes several times as long.
test-model:
	cargo clippy --locked -p weft-transport --features model --test model -- -D warnings
	LOOM_MAX_PREEMPTIONS=4 cargo test --locked -p weft-transport --features model --test model

.PHONY: test-soak

# Half an hour of mixed operations with checked data, and 1,000 launches in which a rank is killed.
test-soak: test-packages
	cargo test --locked --release --test main soak -- --ignored --nocapture

.PHONY: test-checkpoint

# Checkpoints and restarts with CRIU in the guest, on shared memory, TCP and emulated RDMA.
test-checkpoint: test-packages
	@.ci/install-packages checkpoint
	cargo test --locked --test main checkpoint:: -- --include-ignored --nocapture --test-threads=1

.PHONY: fuzz

# Each parser for ten minutes; for example, make fuzz FUZZ_SECONDS=30 FUZZ='pmi hosts'
FUZZ_SECONDS = 600
fuzz:
	@.ci/install-packages build
	fuzz/run $(FUZZ_SECONDS) $(FUZZ)
