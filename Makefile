PYTHON ?= python3
BIN := .venv/bin
PLUGINS := $(patsubst %/pyproject.toml,%,$(wildcard plugins/*/pyproject.toml))

.PHONY: demo test lint

demo: .venv/demo-installed
	$(BIN)/asradv attack examples/clips/morning.flac --target "the river is cold today" \
		--out runs/demo-$$(date +%Y%m%d-%H%M%S)

test: lint
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

lint: .venv/all-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/demo-installed: pyproject.toml plugins/wav2vec2/pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet -e . -e plugins/wav2vec2
	touch $@

.venv/all-installed: pyproject.toml $(addsuffix /pyproject.toml,$(PLUGINS)) | $(BIN)/pip
	$(BIN)/pip install --quiet -e '.[dev]' $(addprefix -e ,$(PLUGINS))
	touch $@ .venv/demo-installed
