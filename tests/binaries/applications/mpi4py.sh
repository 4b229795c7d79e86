# shellcheck shell=bash
mpiexec -n 3 python3 -c 'from mpi4py import MPI
world = MPI.COMM_WORLD
everyone = world.gather((world.rank, world.allreduce(world.rank), world.Split(world.rank % 2).size))
if everyone: print(everyone)'
