# shellcheck shell=bash
# Three ranks write one file, through HDF5 and through PnetCDF.
cat >write.py <<'PROGRAM'
from mpi4py import MPI
from netCDF4 import Dataset

world = MPI.COMM_WORLD
for kind in ["NETCDF4", "NETCDF3_64BIT_DATA"]:
    with Dataset(f"{kind}.nc", "w", format=kind, parallel=True, comm=world) as file:
        file.createDimension("cell", 2 * world.size)
        height = file.createVariable("height", "f8", ["cell"])
        height.set_collective(True)
        height[2 * world.rank : 2 * world.rank + 2] = [world.rank, world.size / 2]
PROGRAM
mpiexec -n 3 python write.py
for file in *.nc; do mpiexec -n 1 ncdump "$file"; done
