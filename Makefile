# docs/development.md describes these targets. WARDKEEP_BIN names a binary to use instead of building one.

IMAGE ?= localhost/wardkeep:$(shell sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
CONTAINER_ENGINE ?= docker

.PHONY: help demo test docs story soak lint bench generate models dist image
.NOTPARALLEL:

help:
	@sed -n 's/^\([a-z]*\): ## /make \1\t/p' Makefile | expand -t 16

demo: ## Watch Wardkeep at work on a throwaway local control plane
	@scripts/story/play local

test: ## Run the tests on ONNX Runtime, then those that use models on the embedded back end
	@scripts/check-rust
	scripts/with-tools cargo test --locked
	scripts/with-tools env -u ORT_DYLIB_PATH cargo test --locked --lib --test '*_cli'

docs: ## Run the commands of the README and the manual, from a release archive and a packaged chart
	scripts/check-docs

story: ## Play the demo's story on three real kubelets (needs root)
	@scripts/story/play kubelets

soak: ## Run the long tests of faults, old versions, scale and churn, for about two hours (needs root)
	scripts/with-tools cargo test --locked -- --ignored
	@WARDKEEP_BIN=$$(scripts/build --release) && export WARDKEEP_BIN && \
	for soak in scripts/soak/*; do echo "$$soak" && "$$soak" || failed="$$failed $$soak"; done && \
	{ test -z "$$failed" || { echo "error: failed:$$failed" >&2; exit 1; }; }

lint: ## Check formatting, lints, the chart, generated files and the direction of imports
	@scripts/check-rust rustfmt clippy
	cargo fmt --check
	scripts/check-imports-test
	scripts/check-imports
	scripts/check-scripts
	scripts/check-chart
	cargo clippy --locked --all-targets -- -D warnings
	scripts/generate --check

bench: ## Measure speed beside Drain3, PyTorch, XGBoost, scikit-learn, pymdptoolbox and OPA, on the logs in the folder DATA
	@test -d "$(DATA)" || { echo "error: give DATA=folder, as docs/speed.md describes" >&2; exit 1; }
	@WARDKEEP_BIN=$$(scripts/build --release) && export WARDKEEP_BIN && peers=$$(scripts/tools --peers) && \
	scripts/with-tools "$$peers/bin/python" -B benches/mining.py "$$WARDKEEP_BIN" "$(DATA)" && \
	scripts/with-tools "$$peers/bin/python" -B benches/training.py "$$WARDKEEP_BIN" "$(DATA)" && \
	scripts/with-tools "$$peers/bin/python" -B benches/trees.py "$$WARDKEEP_BIN" "$(DATA)" && \
	scripts/with-tools "$$peers/bin/python" -B benches/scaling.py "$$WARDKEEP_BIN" "$(DATA)" && \
	scripts/with-tools "$$peers/bin/python" -B benches/audit.py "$$WARDKEEP_BIN" && \
	benches/admission && \
	benches/admission-latency && \
	scripts/with-tools "$$peers/bin/python" -B benches/placement.py "$$WARDKEEP_BIN" 100 && \
	scripts/with-tools "$$peers/bin/python" -B benches/placement.py "$$WARDKEEP_BIN" 5000 && \
	benches/placement-throughput && \
	benches/agent "$(DATA)" 11 && \
	benches/agent "$(DATA)" && \
	benches/kubectl && \
	cargo build --locked --release --example forecast_paper && \
	"$$peers/bin/python" -B benches/forecast.py "$$WARDKEEP_BIN" "$${CARGO_TARGET_DIR:-target}/release/examples/forecast_paper"

generate: ## Rewrite the CRDs, their reference and the install manifests
	scripts/generate

models: ## Train the models that are built into the binary
	wardkeep=$$(scripts/build --release) && \
	"$$wardkeep" access train-gate --model models/access.onnx && \
	"$$wardkeep" placement train --model models/placement.onnx

dist: ## Write a release archive, the packaged chart and a krew manifest into dist/
	scripts/dist dist

image: ## Build the container image, named by IMAGE
	@command -v $(CONTAINER_ENGINE) >/dev/null || \
	{ echo "error: $(CONTAINER_ENGINE) is missing: install Docker, or set CONTAINER_ENGINE to podman or buildah" >&2; exit 1; }
	$(CONTAINER_ENGINE) build --tag $(IMAGE) .
