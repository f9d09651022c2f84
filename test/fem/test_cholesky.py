import numpy as np
import pytest

pytest.importorskip("numba")

from deform_estimator.fem.kernels.lanes import ROW
from deform_estimator.fem.linalg.cholesky import clear, correct, factorise, make_factor
from deform_estimator.fem.linalg.pattern import element_slots, lay_out


def random_problem(nodes, dtype, shift):
    """Return a random sparse matrix in a random order: its pattern, itself, and a dense copy."""
    random = np.random.default_rng(nodes)
    pairs = np.column_stack([np.arange(nodes), random.permutation(nodes)])
    pairs = np.vstack([pairs, random.integers(nodes, size=(nodes, 2))])
    pairs = pairs[pairs[:, 0] != pairs[:, 1]]
    pairs = np.vstack([pairs, np.column_stack([np.arange(nodes - 1), np.arange(1, nodes)])])
    order = random.permutation(nodes)
    pattern, rank = lay_out(pairs, order), np.argsort(order)
    factor, dense = make_factor(pattern, dtype), np.zeros((nodes, 3, nodes, 3))
    clear(factor, pattern, np.zeros(nodes, bool))
    for pair, slots in zip(pairs, element_slots(pattern, pairs), strict=True):
        root = random.normal(size=(6, 6))
        local = (root @ root.T + shift * np.eye(6)).reshape(2, 3, 2, 3)
        dense[np.ix_(pair, range(3), pair, range(3))] += local
        for a, b, slot in zip(*np.tril_indices(2), slots, strict=True):
            block = local[a, :, b] if rank[pair[a]] >= rank[pair[b]] else local[b, :, a]
            row, column = divmod(int(slot), ROW)
            factor.values[row : row + 3, column : column + 3] += block
    return pattern, factor, dense.reshape(3 * nodes, -1)


@pytest.mark.parametrize("nodes", [2, 5, 6, 83])
@pytest.mark.parametrize(("dtype", "error"), [(np.float64, 1e-13), (np.float32, 1e-5)])
def test_the_solution_equals_a_dense_one(nodes, dtype, error):
    pattern, factor, dense = random_problem(nodes, dtype, 1)
    assert factorise(factor, pattern)
    for residual in np.random.default_rng(0).normal(size=(2, nodes, 3)):
        step = np.empty((nodes, 3))
        correct(factor, pattern, np.zeros(nodes, bool), residual, step)
        np.testing.assert_allclose(
            step.ravel(), -np.linalg.solve(dense, residual.ravel()), atol=error
        )


def test_exactly_the_matrices_with_a_negative_eigenvalue_are_refused():
    definite = []
    for shift in np.linspace(-3, 0, 13):
        pattern, factor, dense = random_problem(83, np.float64, shift)
        definite.append(np.linalg.eigvalsh(dense)[0] > 0)
        assert factorise(factor, pattern) == definite[-1]
    assert set(definite) == {True, False}
