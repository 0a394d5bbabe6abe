#!/bin/sh
# mpiexec_pages.sh MPIEXEC     Rewrites the man page and the manual's tables, from the repository's root.
set -eu
"$1" --help=man >docs/mpiexec.1
"$1" --help=markdown | sed -i -e '/^<!-- mpiexec --help=markdown -->$/,/^<!-- end -->$/{/^<!-- /!d}' \
    -e '/^<!-- mpiexec --help=markdown -->$/r /dev/stdin' docs/launcher.md
