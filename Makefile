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
