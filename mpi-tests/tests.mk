# The demo, the lints, the tests, the public suites and the benchmarks. Each stage of `make test`
# is a target of its own too. What they download is kept in $(CACHE).

TOOLS := $(CACHE)/tools
RUN := mpi-tests/run
JOBS := -j $(shell nproc)

STAGES := lint check-generated test-unit test-loom all test-cases test-end-to-end test-apps test-mpich test-mpi4py
.PHONY: demo test suites bench bench-kit $(STAGES)

include mpi-tests/gpu/gpu.mk

demo: all
	dist/bin/mpicc examples/demo.c -o target/demo
	dist/bin/mpiexec -n 4 target/demo target/demo.bin

test:
	@mpi-tests/stages $(STAGES)

$(TOOLS)/requirements.txt: mpi-tests/requirements.txt
	python3 -m venv $(TOOLS)
	$(TOOLS)/bin/pip install -q -r $<
	cp $< $@

SHELL_SCRIPTS = $(shell grep -rIlE '^\#!.*\b(ba)?sh$$' .ci mpi-tests src tools)

lint: $(TOOLS)/requirements.txt
	cargo fmt --all --check
	cargo clippy -q --workspace --all-targets --all-features -- -D warnings
	$(TOOLS)/bin/ruff format -q --check
	$(TOOLS)/bin/ruff check -q
	$(TOOLS)/bin/mypy mpi-tests tools
	$(RUN) install shellcheck
	shellcheck $(SHELL_SCRIPTS)

test-unit:
	$(RUN) install libfabric-dev
	cargo test -q -p tutti -p tutti-audit

test-loom:
	RUSTFLAGS="--cfg loom" cargo test -q -p tutti --target-dir target/loom --lib loom

test-cases: all
	$(RUN) install libfabric1
	$(RUN) cases $(JOBS)

# Many of these tests wait, so three files run at a time. What several of them need is installed first.
test-end-to-end: all $(TOOLS)/requirements.txt
	$(RUN) install g++ gfortran iproute2 nftables strace pkg-config libfabric1 libpmix2 \
	    mpich libmpich-dev openmpi-bin libopenmpi-dev mpich5 ompi5
	$(TOOLS)/bin/pytest -q -n 3 --dist loadfile mpi-tests

test-apps: all
	$(RUN) apps

# Five directories whole, and fixed samples of the others and of the datatype pool. `make suites` runs every line.
WHOLE := pt2pt datatype group attr info

test-mpich: all
	$(RUN) mpich $(JOBS) --pool none $(WHOLE)
	$(RUN) mpich $(JOBS) --pool only --sample 4 $(WHOLE)
	$(RUN) mpich $(JOBS) --quick --sample 3 $(addprefix --without ,$(WHOLE))
	$(RUN) mpich $(JOBS) --quick --sample 1 --abi standard,openmpi

test-mpi4py: all
	$(RUN) mpi4py $(JOBS) --abi mpich --ranks 2

suites: all
	@mpi-tests/stages suite-fabric suite-mpich suite-mpi4py suite-flang

.PHONY: suite-mpich suite-fabric suite-cards suite-mpi4py
suite-mpich: all
	$(RUN) mpich $(JOBS) --abi standard,mpich
	$(RUN) mpich $(JOBS) --abi openmpi --sample 10

# Over TCP, with the system's libfabric and with the 2.x that comes with MPICH 5.
OVER_TCP := -genv TUTTI_TRANSPORT fabric -genv FI_PROVIDER tcp
# One excepted line passes there, as its send still waits for the connection when it is cancelled.
FABRIC_LINES := --without pt2pt/scancel_unmatch pt2pt coll comm
suite-fabric: all
	$(RUN) install libfabric1
	$(RUN) mpich $(JOBS) --launch="$(OVER_TCP)" $(FABRIC_LINES)
	$(RUN) mpich $(JOBS) --launch="$(OVER_TCP) -genv TUTTI_LIBFABRIC $$($(RUN) install mpich5)/lib/libfabric.so.1" $(FABRIC_LINES)

# On the strict stand-in for a card, which demands every mode at once; and over verbs in an emulator.
ON_CARD := -genv TUTTI_TRANSPORT fabric -genv TUTTI_LIBFABRIC $(CURDIR)/target/card.so
suite-cards: all $(TOOLS)/requirements.txt
	$(RUN) install libfabric-dev
	$(CC) -O1 -shared -fPIC -Wl,-Bsymbolic mpi-tests/hosts/card.c -o target/card.so
	$(RUN) mpich $(JOBS) --launch="$(ON_CARD)" --pool none --without pt2pt/scancel_unmatch pt2pt coll rma
	VERBS_ROUNDS=4 $(TOOLS)/bin/pytest -q mpi-tests/test_verbs.py

suite-mpi4py: all
	$(RUN) mpi4py

.PHONY: suite-flang
suite-flang: all $(TOOLS)/requirements.txt
	FLANG_VERSIONS="19 22" $(TOOLS)/bin/pytest -q mpi-tests/test_flang.py
	TUTTI_FC=flang-new-22 $(RUN) mpich $(JOBS) --abi standard f08

# `make bench GROUPS="p2p coll"` runs some of the groups.
bench: all
	$(RUN) bench $(GROUPS)

bench-kit: all
	$(RUN) kit --to target/tutti-bench-kit.tar.gz
