#!/bin/sh
# Numba reads compiled kernels only from a folder that it could also write to, and the root is read-only.
set -eu
mkdir -p "$NUMBA_CACHE_DIR"
cp -R /opt/fedward/kernels/. "$NUMBA_CACHE_DIR"
exec "$@"
