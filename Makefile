.PHONY: all test lint test-packages

all:
	@.ci/install-packages build
	cargo build --locked --release -p weft

test: lint
	cargo test --locked --workspace

lint: test-packages
	.ci/lint

test-packages:
	@.ci/install-packages test

.PHONY: bench test-abi-diff

# Weft beside four established MPIs; for example, make bench BENCH='--suite tools'
bench: test-packages
	cargo build --locked --release -p weft
	target/release/weft build --prefix target/bench
	bench/compare --prefix "$$(target/release/weft list --prefix target/bench --json | \
		python3 -c 'import json, sys; print(json.load(sys.stdin)[0]["prefix"])')" $(BENCH)

test-abi-diff: test-packages
	cargo test --locked --test main abi_diff -- --include-ignored
