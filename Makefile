# `make` builds the relocatable prefix dist/. It needs Rust and a C compiler; gfortran adds the Fortran modules.
#
#   PROFILE=dev     build without optimisation, and without Fortran unless FORTRAN=yes
#   ABIS="mpich"    build only these of: standard mpich openmpi
#   TARGET=aarch64-unknown-linux-gnu    cross-build, with that target's Rust library, gcc and gfortran
#   DIST=folder     build the prefix there

PROFILE ?= release
# Only from the command line, since many environments have a TARGET of their own.
TARGET :=
ABIS ?= standard mpich openmpi
DIST := dist
CARGO ?= cargo
PYTHON ?= python3
CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/tutti
BUILT := $(or $(CARGO_TARGET_DIR),target)/$(addsuffix /,$(TARGET))$(if $(filter dev,$(PROFILE)),debug,$(PROFILE))
FORTRAN ?= $(if $(filter dev,$(PROFILE)),no,yes)
OLDER := $(DIST)/lib/tutti
MACHINE := $(shell uname -m)

ifneq ($(TARGET),)
FOR_TARGET := --target $(TARGET)
MACHINE := $(firstword $(subst -, ,$(TARGET)))
CROSS := $(subst -unknown,,$(TARGET))-
ifeq ($(origin CC),default)
CC := $(CROSS)gcc
endif
export CARGO_TARGET_$(shell echo $(TARGET) | tr a-z- A-Z_)_LINKER ?= $(CC)
endif
GFORTRAN ?= $(shell command -v $(CROSS)gfortran)

.DEFAULT_GOAL := all
.DELETE_ON_ERROR:
.PHONY: all always compile clean generate header check-generated

# The first name of an ABI is the real library. The others are empty libraries that need it, so that the library's
# state exists once in a process.
MPICH_NAMES := libmpich.so.12 libmpi.so.0 libmpifort.so.12 libmpichfort.so.12 libmpicxx.so.12 libmpichcxx.so.12 libmpi.so
OPENMPI_NAMES := libmpi_mpifh.so.40 libmpi_usempif08.so.40 libmpi_usempi_ignore_tkr.so.40 libmpi_cxx.so.40
FILES_standard := $(DIST)/lib/libmpi_abi.so.1 $(DIST)/lib/libmpi_abi.so
FILES_mpich := $(OLDER)/libmpi.so.12 $(OLDER)/libtutti-mpich.so
FILES_openmpi := $(OLDER)/libmpi.so.40 $(OLDER)/libtutti-openmpi.so
WRAPPERS := $(addprefix $(DIST)/bin/,mpicc mpicxx mpic++ mpiCC mpifort mpif90 mpif77)

all: $(foreach abi,$(ABIS),$(FILES_$(abi))) $(WRAPPERS) $(DIST)/include/mpi.h $(DIST)/include/mpi-ext.h
all: $(DIST)/bin/tutti-info $(DIST)/bin/mpiexec $(DIST)/bin/mpirun $(OLDER)/libtutti-audit.so
all: $(DIST)/bin/mpiexec.hydra $(DIST)/share/man/man1/mpiexec.1 $(DIST)/share/man/man1/mpirun.1

ifeq ($(FORTRAN),yes)
FEATURES := $(foreach abi,$(ABIS),--features tutti-$(abi)/fortran)
all: $(DIST)/include/mpif.h $(if $(GFORTRAN),$(DIST)/include/mpi_f08.mod)
endif

# Loading the C library is a good part of a small job's life, so mpiexec is linked statically where that is possible.
STATIC := $(if $(filter /%,$(shell $(CC) -print-file-name=libc.a)),-C target-feature=+crt-static -C relocation-model=static)
# A parallel debugger takes the types of MPIR's variables from debugging information.
MPIR := -C strip=none -C link-args='-g -fcommon src/bin/mpiexec/mpir.c -Wl,--compress-debug-sections=zlib'

compile:
	$(CARGO) build --profile $(PROFILE) $(FOR_TARGET) -p tutti $(addprefix -p tutti-,$(ABIS)) $(FEATURES) --lib --bin mpicc --bin tutti-info
	$(CARGO) rustc --profile $(PROFILE) $(FOR_TARGET) -p tutti --bin mpiexec -- $(STATIC) $(MPIR)

# Cargo decides what is out of date.
$(BUILT)/%: compile ;
.PRECIOUS: $(BUILT)/%

# `install` replaces a file rather than writing into it, which programs that are running survive.
COPY = install -D $< $@
EMPTY_LIBRARY = $(CC) -shared -nostdlib -o $@ -Wl,-soname,$(@F),-rpath,'$$ORIGIN',--no-as-needed $| -x c /dev/null

$(DIST)/lib/libmpi_abi.so.1: $(BUILT)/libtutti_standard.so ; $(COPY)
$(OLDER)/libmpi.so.12: $(BUILT)/libtutti_mpich.so ; $(COPY)
$(OLDER)/libmpi.so.40: $(BUILT)/libtutti_openmpi.so ; $(COPY)
$(DIST)/lib/libmpi_abi.so: | $(DIST)/lib/libmpi_abi.so.1 ; ln -sf libmpi_abi.so.1 $@
$(addprefix $(OLDER)/,$(MPICH_NAMES)): | $(OLDER)/libmpi.so.12 ; $(EMPTY_LIBRARY)
$(addprefix $(OLDER)/,$(OPENMPI_NAMES)): | $(OLDER)/libmpi.so.40 ; $(EMPTY_LIBRARY)
$(WRAPPERS): $(BUILT)/mpicc ; $(COPY)
$(DIST)/bin/tutti-info: $(BUILT)/tutti-info ; $(COPY)
$(DIST)/bin/mpiexec $(DIST)/bin/mpirun $(DIST)/bin/mpiexec.hydra: $(BUILT)/mpiexec ; $(COPY)
$(DIST)/share/man/man1/%.1: docs/mpiexec.1 ; install -D -m 644 $< $@
$(DIST)/include/%.h: include/%.h ; install -D -m 644 $< $@

AUDIT_SOURCES := $(wildcard src/abi/audit/*) src/os/arch/system_call.rs
AUDIT_BUILT := $(dir $(BUILT))audit/libtutti_audit
AUDIT_BUILD = $(CARGO) rustc --profile audit $(FOR_TARGET) -p tutti-audit
$(OLDER)/libtutti-audit.so: $(AUDIT_SOURCES)
	$(AUDIT_BUILD) -- -C link-args='-nostdlib -Wl,-z,defs,-z,norelro'
	install -D $(AUDIT_BUILT).so $@

$(AUDIT_BUILT).a: $(AUDIT_SOURCES)
	$(AUDIT_BUILD) --crate-type staticlib --features preload
	touch $@

# A preloaded library answers to its ABI's first name, and so must need the real one by path. The linker takes that
# path from a stand-in. See src/abi/audit/preload.rs for the other names.
$(OLDER)/libtutti-mpich.so: | $(addprefix $(OLDER)/,libmpi.so.12 $(MPICH_NAMES))
$(OLDER)/libtutti-openmpi.so: | $(addprefix $(OLDER)/,libmpi.so.40 $(OPENMPI_NAMES))
$(OLDER)/libtutti-mpich.so $(OLDER)/libtutti-openmpi.so: REAL = $(notdir $(firstword $|))
$(OLDER)/libtutti-mpich.so $(OLDER)/libtutti-openmpi.so: $(AUDIT_BUILT).a
	$(CC) -shared -nostdlib -o $(<D)/$(REAL) -Wl,-soname,'$$ORIGIN/$(REAL)' -x c /dev/null
	$(CC) -shared -nostdlib -s -o $@ -Wl,-soname,$(REAL),-rpath,'$$ORIGIN',-z,now,-u,tutti_preload,--gc-sections $< \
	    -Wl,--no-as-needed $(<D)/$(REAL)

# The modules only declare what the library defines, so there is no object file to keep.
$(DIST)/include/mpi_f08.mod: src/abi/fortran/modules.f90 | $(DIST)/include/mpif.h
	$(GFORTRAN) -fsyntax-only -ffree-line-length-none -J $(@D) $<
	touch $@

clean:
	rm -rf $(DIST)
	$(CARGO) clean

# Generated files are committed, so only those who change the interface need the tools below.
CBINDGEN_VERSION := 0.29.0
CBINDGEN := $(CACHE)/cbindgen-$(CBINDGEN_VERSION)/bin/cbindgen
GENERATOR_ENV := $(CACHE)/generator-$(firstword $(shell cksum tools/requirements.txt))
GENERATE := $(GENERATOR_ENV)/bin/python tools/generate.py

$(GENERATOR_ENV)/ready:
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --disable-pip-version-check -r tools/requirements.txt
	touch $@

$(CBINDGEN):
	$(CARGO) install --quiet --locked --debug --version $(CBINDGEN_VERSION) --root $(CACHE)/cbindgen-$(CBINDGEN_VERSION) cbindgen

generate: $(GENERATOR_ENV)/ready
	$(GENERATE) calls

# `generate` is quick, and follows the entry points. `header` remakes all the rest.
header: generate $(CBINDGEN)
	$(GENERATE) header $(CBINDGEN)
	$(GENERATE) fortran

.PHONY: settings-page
settings-page: $(DIST)/bin/tutti-info
	$< | $(PYTHON) tools/settings_page.py >docs/settings.md

check-generated: header
	$(GENERATE) check
	git diff --exit-code --stat -- include docs/coverage.md src/abi/aliases.rs src/abi/lacking.rs src/abi/fortran

include tools/packaging/install.mk

# What is compiled is made again when the prefix was last built for another machine or profile.
BUILT_FOR := $(DIST)/share/tutti/built-for
$(BUILT_FOR): always
	@mkdir -p $(@D)
	@echo $(MACHINE) $(PROFILE) | cmp -s - $@ || echo $(MACHINE) $(PROFILE) >$@

COMPILED := $(WRAPPERS) $(addprefix $(DIST)/bin/,tutti-info mpiexec mpirun mpiexec.hydra)
COMPILED += $(addprefix $(DIST)/lib/,libmpi_abi.so.1 libmpifort_abi.so.1) $(FILES_mpich) $(FILES_openmpi)
COMPILED += $(addprefix $(OLDER)/,libtutti-audit.so $(MPICH_NAMES) $(OPENMPI_NAMES))
COMPILED += $(addsuffix /mpi_f08.mod,$(DIST)/include $(OLDER_INCLUDES))
$(COMPILED): $(BUILT_FOR)

include mpi-tests/tests.mk
