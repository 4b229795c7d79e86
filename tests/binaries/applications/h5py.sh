# shellcheck shell=bash
# Three ranks write compressed rows together, and each reads them all.
mpiexec -n 3 python -c 'import h5py
from mpi4py import MPI
world = MPI.COMM_WORLD
with h5py.File("rows.h5", "w", driver="mpio", comm=world) as file:
    rows = file.create_dataset("rows", (world.size, 1000), "i8", chunks=(1, 100), compression="gzip")
    with rows.collective:
        rows[world.rank] = range(world.rank, world.rank + 1000)
with h5py.File("rows.h5", driver="mpio", comm=world) as file:
    sums = world.gather(file["rows"][:].sum(axis=1).tolist())
if sums: print(sums)'
