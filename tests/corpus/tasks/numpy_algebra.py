import numpy as np

matrix = np.random.default_rng(0).random((400, 400))
print(np.allclose(matrix @ np.linalg.inv(matrix), np.eye(400)))
mapped = np.memmap("matrix.bin", dtype="float64", mode="w+", shape=matrix.shape)
mapped[:] = matrix
mapped.flush()
print(np.fromfile("matrix.bin").sum().round(3), np.ones(8_000_000).sum())
