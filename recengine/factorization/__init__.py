"""The solvers of `biased-mf` and `fm`. Import them only to train: their kernels compile on import."""
