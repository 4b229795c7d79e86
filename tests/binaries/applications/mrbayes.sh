# shellcheck shell=bash
# Four chains, which swap states between two ranks.
cat >taxa.nex <<'INPUT'
#NEXUS
begin data;
dimensions ntax=5 nchar=24;
format datatype=dna;
matrix
a ACGTACGTTAGCCGATACGGATCA
b ACGTACGATAGCCGATACGGTTCA
c ACCTACGATAGGCGATACCGTTCA
d TCCTACGATAGGCGTTACCGTTGA
e TCCTAGGATCGGCGTTACCGTTGA
;
end;
begin mrbayes;
set autoclose=yes nowarn=yes seed=3 swapseed=5;
mcmc nruns=1 nchains=4 ngen=1000 samplefreq=200;
end;
INPUT
mpiexec -n 2 /usr/lib/mrbayes-mpi/mb-mpi taxa.nex </dev/null | grep 'Number of chains per MPI processor'
grep '^[0-9]' taxa.nex.p | cut -f 1-3
