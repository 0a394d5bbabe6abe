"""Solves a 1-D Laplacian by conjugate gradients. The solution sums to n(n + 1)(n + 2) / 12."""

from petsc4py import PETSc

N = 40
matrix = PETSc.Mat().createAIJ([N, N], nnz=3)
for row in range(*matrix.getOwnershipRange()):
    for column in range(max(row - 1, 0), min(row + 2, N)):
        matrix[row, column] = 2 if row == column else -1
matrix.assemble()
solution, ones = matrix.createVecs()
ones.set(1)
solver = PETSc.KSP().create()
solver.setOperators(matrix)
solver.setType("cg")
solver.setTolerances(rtol=1e-12)
solver.solve(ones, solution)
PETSc.Sys.Print("RESULT", solution.sum() * matrix.comm.size)
