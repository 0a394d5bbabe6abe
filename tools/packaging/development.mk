# What programs are compiled and linked with, beyond the standard ABI's mpi.h and modules.

OLDER_ABIS := $(filter-out standard,$(ABIS))
OLDER_INCLUDES := $(addprefix $(DIST)/include/tutti/,$(OLDER_ABIS))

all: $(DIST)/include/tutti/calls.h $(addsuffix /mpi.h,$(OLDER_INCLUDES)) $(addsuffix /mpi-ext.h,$(OLDER_INCLUDES))
all: $(OLDER_ABIS:%=$(OLDER)/libmpi_%.so)

$(DIST)/include/tutti/%/mpi-ext.h: include/mpi-ext.h ; install -D -m 644 $< $@

# No vendor has these names, so no -L of the user's can lead the linker astray.
$(OLDER)/libmpi_mpich.so: | $(OLDER)/libmpi.so.12 ; ln -sf libmpi.so.12 $@
$(OLDER)/libmpi_openmpi.so: | $(OLDER)/libmpi.so.40 ; ln -sf libmpi.so.40 $@

ifeq ($(FORTRAN),yes)
all: $(addsuffix /mpif.h,$(OLDER_INCLUDES)) $(if $(GFORTRAN),$(addsuffix /mpi_f08.mod,$(OLDER_INCLUDES)))
all: $(if $(filter standard,$(ABIS)),$(DIST)/lib/libmpifort_abi.so $(DIST)/lib/libmpifort_abi.so.1)
all: $(patsubst src/abi/%,$(DIST)/share/tutti/%,$(wildcard src/abi/fortran/*.f90 src/abi/fortran/*.inc))
endif

# mpifort compiles these for whichever flang it is given.
$(DIST)/share/tutti/fortran/%: src/abi/fortran/% ; install -D -m 644 $< $@

# MPI-5.0's name for the Fortran library. Tutti has the Fortran calls in the same file as C's.
$(DIST)/lib/libmpifort_abi.so: | $(DIST)/lib/libmpi_abi.so.1 ; ln -sf libmpi_abi.so.1 $@
$(DIST)/lib/libmpifort_abi.so.1: | $(DIST)/lib/libmpi_abi.so.1 ; $(EMPTY_LIBRARY)

MODULE_PARTS := $(wildcard src/abi/fortran/*.inc)
$(DIST)/include/mpi_f08.mod: $(MODULE_PARTS)
$(DIST)/include/tutti/%/mpi_f08.mod: src/abi/fortran/modules_%.f90 $(MODULE_PARTS) | $(DIST)/include/tutti/%/mpif.h
	$(GFORTRAN) -fsyntax-only -ffree-line-length-none -J $(@D) $<
	touch $@
