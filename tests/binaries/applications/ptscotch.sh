# shellcheck shell=bash
# It checks a ring of 60 vertices that three ranks share, and then cuts it in four.
{
    printf '0\n60 120\n0 000\n'
    for vertex in {0..59}; do echo 2 $(((vertex + 59) % 60)) $(((vertex + 1) % 60)); done
} >ring.grf
mpiexec -n 3 dgtst ring.grf
mpiexec -n 3 dgpart 4 ring.grf ring.map
tail -n +2 ring.map | cut -f 2 | sort -u
