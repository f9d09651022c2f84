import numpy as np

from deform_estimator.geometry.pca import principal_axes


def test_principal_axes_are_those_of_a_full_decomposition():
    rows = np.random.default_rng(0).normal(size=(400, 120)) * 0.8 ** np.arange(120)
    _, values, axes = np.linalg.svd(rows, full_matrices=False)
    deviations, found = principal_axes(rows, 10)
    np.testing.assert_allclose(deviations, values[:10] / 20)
    np.testing.assert_allclose(np.abs(found @ axes[:10].T), np.eye(10), atol=1e-6)
