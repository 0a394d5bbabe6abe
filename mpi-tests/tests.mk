# The demo, the lints, the tests, the public suites and the benchmarks. Each stage of `make test`
# is a target of its own too. What they download is kept in $(CACHE).

TOOLS := $(CACHE)/tools
RUN := mpi-tests/run
JOBS := -j $(shell nproc)

STAGES := lint check-generated test-unit test-loom all test-cases test-end-to-end test-apps test-mpich test-mpi4py
# On Arm itself, the other stages cover what these emulate.
EMULATES_ARM := $(filter x86_64,$(shell uname -m))
STAGES += $(if $(EMULATES_ARM),test-arm)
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

# --check rightly stops Intel's threaded benchmark, whose pending receives share one buffer.
test-apps: all
	$(RUN) apps
	$(RUN) apps --launch=--check h5py hpcc lammps mpi4py netpipe nwchem osu petsc scalapack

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
	@mpi-tests/stages suite-fabric suite-mpich suite-mpi4py suite-flang $(if $(EMULATES_ARM),suite-arm)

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

# Unless told not to, flang's runtime prints a line for each STOP statement.
.PHONY: suite-flang
suite-flang: all $(TOOLS)/requirements.txt
	FLANG_VERSIONS="19 22" $(TOOLS)/bin/pytest -q mpi-tests/test_flang.py
	TUTTI_FC=flang-new-22 $(RUN) mpich $(JOBS) --abi standard --launch="-genv NO_STOP_MESSAGE 1" f08

# For aarch64, under qemu. Each build has a prefix of its own, and dist/ stays as it is.
ARM := aarch64-unknown-linux-gnu
ON_ARM := $(RUN) arm --page 4 --
ON_ARM_64K := $(RUN) arm --page 64 --
# These builds are seldom repeated, and debugging information is a good part of their time.
FOR_ARM = PATH="$$($(RUN) install rust-arm)/bin:$$PATH" CARGO_TARGET_DIR=target/arm CARGO_INCREMENTAL=0 \
    CARGO_PROFILE_DEV_DEBUG=false CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=aarch64-linux-gnu-gcc
ARM_DEV := --prefix target/arm/dev
ARM_RELEASE := --prefix target/arm/optimised
ARM_UNIT = cargo test -q --target $(ARM) -p tutti -p tutti-audit --lib --
PYTEST := $(TOOLS)/bin/pytest -q -n 2
ARM_CHECKS := mpi-tests/test_machine.py \
    $(foreach abi,mpich openmpi,'mpi-tests/test_abi.py::test_constants_and_handles[$(abi)]' \
        'mpi-tests/test_abi.py::test_exports[$(abi)]') \
    'mpi-tests/test_abi.py::test_open_mpis_objects_and_their_fortran_values[openmpi]' \
    mpi-tests/test_drop_in.py::test_preload_with_no_launcher \
    mpi-tests/test_thread_local.py::test_linked_libraries

.PHONY: lint-arm arm-dev arm-optimised suite-arm
# The emulator's command brings the cross compilers, which even the lints' build scripts call.
# The three ABIs have one source, so one stands for all.
lint-arm:
	$(FOR_ARM) $(ON_ARM) cargo clippy -q --target $(ARM) -p tutti -p tutti-audit -p tutti-standard \
	    --all-targets --all-features -- -D warnings

arm-dev:
	$(FOR_ARM) $(ON_ARM) $(MAKE) -s TARGET=$(ARM) PROFILE=dev FORTRAN=yes DIST=target/arm/dev

arm-optimised:
	$(FOR_ARM) $(ON_ARM) $(MAKE) -s TARGET=$(ARM) PROFILE=release DIST=target/arm/optimised

test-arm: lint-arm arm-dev $(TOOLS)/requirements.txt
	$(ON_ARM_64K) $(PYTEST) $(ARM_DEV) $(ARM_CHECKS) -k 'not use_vectors'
	$(ON_ARM) $(RUN) cases $(JOBS) $(ARM_DEV) machine_types fortran_modern
	$(ON_ARM_64K) $(RUN) cases $(JOBS) $(ARM_DEV) --abi standard --ranks 2 unsigned_ops p2p_requests io_eof
	$(ON_ARM_64K) $(RUN) cases $(JOBS) $(ARM_DEV) --abi mpich --ranks 2 --runs '1 1' soak

suite-arm: arm-optimised $(TOOLS)/requirements.txt
	$(FOR_ARM) $(ON_ARM_64K) $(ARM_UNIT) os::arch os::copy os::streams os::skew op:: datatype::copy external32 system_call
	$(ON_ARM) $(PYTEST) $(ARM_RELEASE) $(ARM_CHECKS) mpi-tests/test_fortran.py::test_programs
	$(ON_ARM) $(RUN) apps $(JOBS) $(ARM_RELEASE) hpcc netpipe scalapack
	$(ON_ARM_64K) $(RUN) cases $(JOBS) $(ARM_RELEASE) --abi standard
	$(ON_ARM) $(RUN) cases $(JOBS) $(ARM_RELEASE) --abi mpich,openmpi

# `make bench GROUPS="p2p coll"` runs some of the groups.
bench: all
	$(RUN) bench $(GROUPS)

bench-kit: all
	$(RUN) kit --to target/tutti-bench-kit.tar.gz
