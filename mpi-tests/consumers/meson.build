project('hello', 'c', 'cpp', 'fortran')

foreach language, source : {'c': 'hello.c', 'cpp': 'hello.cpp', 'fortran': 'hello.f90'}
  # Left to itself, Meson prefers a system Open MPI's pkg-config file to the wrappers on PATH.
  mpi = dependency('mpi', language: language, method: 'config-tool')
  executable('hello-' + language, source, dependencies: mpi)
endforeach
