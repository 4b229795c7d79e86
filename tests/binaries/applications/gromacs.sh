# shellcheck shell=bash
# Water, on two ranks of domains and one of PME.
gmx solvate -cs spc216.gro -box 3.72412 -o water.gro >&2
printf '#include "oplsaa.ff/%s.itp"\n' forcefield spce >topol.top
printf '[ system ]\nwater\n[ molecules ]\nSOL %s\n' $(($(sed -n 2p water.gro) / 3)) >>topol.top
printf '%s\n' 'nsteps = 20' 'dt = 0.002' 'coulombtype = PME' 'rcoulomb = 0.9' 'rvdw = 0.9' 'nstcalcenergy = 10' \
    'nstenergy = 10' >grompp.mdp
gmx grompp -c water.gro >&2
mpiexec -n 3 gmx_mpi mdrun -ntomp 1 -npme 1 -reprod -pin off >&2
grep -h 'Using 3 MPI processes' md.log
printf '%s\n' Potential Kinetic-En. | gmx energy >&2
grep '^ ' energy.xvg
