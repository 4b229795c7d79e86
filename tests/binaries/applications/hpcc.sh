# shellcheck shell=bash
sed 's/^1000 *Ns/300 Ns/' /usr/share/doc/hpcc/examples/_hpccinf.txt >hpccinf.txt
mpiexec -n 4 hpcc
grep -E '^(Success|CommWorldProcs|HPL_N|HPL_AnormI|HPL_BnormI|PTRANS_residual|MPIRandomAccess_Errors)=' hpccoutf.txt
