# shellcheck shell=bash
# Poisson's equation, by hypre's multigrid and by MUMPS's factorisation.
cat >poisson.py <<'PROGRAM'
from petsc4py import PETSc

grid = PETSc.DMDA().create([30, 30], stencil_width=1)
matrix, point, other = grid.createMatrix(), PETSc.Mat.Stencil(), PETSc.Mat.Stencil()
(left, right), (bottom, top) = grid.getRanges()
for point.index in ((x, y) for x in range(left, right) for y in range(bottom, top)):
    x, y = point.index[:2]
    for other.index in [(x, y), (x - 1, y), (x + 1, y), (x, y - 1), (x, y + 1)]:
        if all(0 <= it < 30 for it in other.index[:2]):
            matrix.setValueStencil(point, other, 4 if other.index == point.index else -1)
matrix.assemble()
solution, source = matrix.createVecs()
source.set(1)
for method, preconditioner in [("cg", "hypre"), ("preonly", "lu")]:
    solver = PETSc.KSP().create()
    solver.setOperators(matrix)
    solver.setType(method)
    solver.setTolerances(1e-10)
    solver.pc.setType(preconditioner)
    solver.pc.setFactorSolverType("mumps")
    solver.solve(source, solution)
    PETSc.Sys.Print(PETSc.COMM_WORLD.size, preconditioner, solver.its, f"{solution.norm():.6f}")
PROGRAM
mpiexec -n 3 python poisson.py
