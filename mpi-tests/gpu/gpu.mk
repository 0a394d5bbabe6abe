# Tests of device memory. `make test` runs them on a stand-in for the driver, and `make test-gpu` on a real GPU.
#
#   GPU_PREFIX=dist    the Tutti to test, which `test-gpu` does not build: a machine with a GPU may have no Rust
#   GPU_PYTHON=python3 has pytest, mpi4py, CuPy and PyTorch, and perhaps pytest-xdist

GPU_PREFIX ?= dist
GPU_PYTHON ?= python3
GPU_STAND_IN ?= target/gpu-stand-in

.PHONY: gpu-stand-in test-gpu

gpu-stand-in: $(GPU_STAND_IN)/libcuda.so.1

$(GPU_STAND_IN)/libcuda.so.1: $(wildcard mpi-tests/gpu/stand-in/*) mpi-tests/gpu/api.h
	mkdir -p $(@D)
	$(CC) -O1 -g -Wall -shared -fPIC -pthread -fvisibility=hidden -Wl,-soname,$(@F),-Bsymbolic,-z,defs \
	    $(filter %.c,$^) -o $@

test-gpu:
	mpi-tests/gpu/on-gpu $(GPU_PREFIX) $(GPU_PYTHON)
