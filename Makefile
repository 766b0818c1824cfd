# Each target does its own set-up, in .venv.

PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
APT := $(if $(filter 0,$(shell id -u)),,sudo) env DEBIAN_FRONTEND=noninteractive apt-get -qq
INSTALL = $(APT) update && $(APT) install -y --no-install-recommends
PEERS := /usr/bin/storescu /usr/bin/dciodvfy /usr/bin/DicomSRValidator /usr/share/java/pixelmed.jar \
	/usr/sbin/Orthanc /usr/share/orthanc/plugins/libOrthancDicomWeb.so /usr/bin/chromium \
	/usr/lib/postgresql/*/bin/initdb /usr/bin/strace /usr/bin/pgrep /usr/bin/openssl /sbin/ip \
	/usr/sbin/nginx
PACKAGES := dcmtk dicom3tools pixelmed-apps libpixelmed-java default-jre-headless \
	orthanc orthanc-dicomweb chromium postgresql strace procps openssl iproute2 nginx
OHIF_VERSION ?= 3.13.2
OHIF := $(VENV)/ohif-$(OHIF_VERSION)
export CEMNODE_OHIF := $(OHIF)/package/dist

.PHONY: demo test viewer lint bench faults peers ohif

demo: $(VENV)/node-installed
	$(BIN)/cemnode demo

test: $(VENV)/all-installed peers ohif
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile

viewer: $(VENV)/all-installed peers ohif
	$(BIN)/pytest tests/viewer

lint: $(VENV)/all-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

bench: $(VENV)/all-installed peers
	$(BIN)/python -m benchmarks.round_trip
	$(BIN)/python -m benchmarks.wide
	$(BIN)/python -m benchmarks.training

faults: $(VENV)/all-installed peers
	$(BIN)/python -m benchmarks.fault_run
	$(BIN)/python -m benchmarks.corrections
	$(BIN)/python -m benchmarks.damaged_files
	$(BIN)/python -m benchmarks.soak

peers:
	@ls $(PEERS) >/dev/null 2>&1 || { $(INSTALL) $(PACKAGES); }

ohif: $(CEMNODE_OHIF)

$(CEMNODE_OHIF): | $(BIN)/pip peers
	@command -v npm >/dev/null || { $(INSTALL) npm; }
	mkdir -p $(OHIF)
	cd $(OHIF) && tar -xzf "$$(npm pack --silent @ohif/app@$(OHIF_VERSION))" package/dist

$(BIN)/pip:
	@$(PYTHON) -c "import ensurepip" 2>/dev/null || { $(INSTALL) $(notdir $(PYTHON))-venv; }
	$(PYTHON) -m venv $(VENV)

$(VENV)/node-installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/all-installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable ".[train,dev]"
	touch $@ $(VENV)/node-installed
