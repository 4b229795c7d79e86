# shellcheck shell=bash
# Fortran, on ScaLAPACK.
mpiexec -n 3 /usr/lib/mumps/dsimpletest </usr/lib/mumps/input_simpletest_real >out
grep -m1 '#MPI' out
sed -n 's/.*Solution is//p' out | xargs printf '%.6f\n'
