# shellcheck shell=bash
# A Lennard-Jones solid melts on a grid of four ranks.
cat >melt.in <<'INPUT'
units lj
lattice fcc 0.8
region box block 0 6 0 6 0 6
create_box 1 box
create_atoms 1 box
mass 1 1
velocity all create 2.5 11 loop geom
pair_style lj/cut 2.5
pair_coeff 1 1 1 1
fix move all nve
thermo 20
thermo_modify format float %.6g
run 100
INPUT
mpiexec -n 4 lmp -in melt.in -screen none
sed -n '/MPI processor grid/p; /^ *Step/,/^Loop time/{/^Loop/!p}' log.lammps
