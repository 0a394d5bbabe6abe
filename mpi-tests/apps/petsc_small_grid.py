"""Times conjugate gradients on a grid so small that its halos and sums are most of the work."""

import time

from petsc4py import PETSc

SIDE, SOLVES = 16, 4000
grid = PETSc.DMDA().create([SIDE, SIDE], stencil_width=1, stencil_type="star")
matrix = grid.createMatrix()
(left, right), (bottom, top) = grid.getRanges()
row, column = PETSc.Mat.Stencil(), PETSc.Mat.Stencil()
for x in range(left, right):
    for y in range(bottom, top):
        row.index = (x, y)
        for place in [(x, y), (x - 1, y), (x + 1, y), (x, y - 1), (x, y + 1)]:
            if min(place) >= 0 and max(place) < SIDE:
                column.index = place
                matrix.setValueStencil(row, column, 4 if place == (x, y) else -1)
matrix.assemble()
solution, ones = matrix.createVecs()
ones.set(1)
solver = PETSc.KSP().create()
solver.setOperators(matrix)
solver.setType("cg")
solver.getPC().setType("none")
solver.setTolerances(rtol=1e-10)
solver.solve(ones, solution)
began = time.perf_counter()
for _ in range(SOLVES):
    solver.solve(ones, solution)
seconds = time.perf_counter() - began
PETSc.Sys.Print("RANKS", matrix.comm.size)
PETSc.Sys.Print("RESIDUAL", (matrix * solution - ones).norm())
PETSc.Sys.Print("SECONDS", seconds)
