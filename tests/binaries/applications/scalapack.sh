# shellcheck shell=bash
# ScaLAPACK's own Fortran tests of LU, on grids of up to four ranks.
tests=$(echo /usr/lib/*/scalapack/openmpi-tests)
cp "$tests/LU.dat" .
mpiexec -n 4 "$tests/xdlu" | grep ' tests '
