"""A literal transcription of the two papers, in plain NumPy. It shares no code with the product."""

import numpy as np

SCORES = {
    "linear": lambda y: y,
    "cubic": lambda y: abs(y) ** 2 * y,
    "tanh": lambda y: np.tanh(abs(y)) * np.exp(1j * np.angle(y)) if np.iscomplexobj(y) else np.tanh(y),
}


def adjoint(matrix):
    return matrix.conj().T


def outer(a, b):
    return np.outer(a, b.conj())


def get_sample(signal, k):
    return signal[k] if k >= 0 else np.zeros_like(signal[0])


def apply_fir(taps, s):
    return np.array(
        [sum(np.array(h) @ get_sample(s, k - int(p)) for p, h in taps.items()) for k in range(len(s))]
    )


def apply_arma(ar, ma, s, v):
    """Example 1 of Zhang and Cichocki."""
    u = np.zeros_like(s)
    for k in range(len(s)):
        u[k] = s[k] + v[k] + sum(np.array(B) @ get_sample(s, k - int(i)) for i, B in ma.items())
        u[k] -= sum(np.array(A) @ get_sample(u, k - int(i)) for i, A in ar.items())
    return u


def run_decorrelator(x, L, eta, rule, score="linear", holonomic=False):
    """Choi, Cichocki and Amari: (6), with (17) and (18) or with (26)."""
    m, phi = x.shape[1], SCORES[score]
    W = [np.eye(m, dtype=x.dtype) * (p == 0) for p in range(L + 1)]
    y, u = np.zeros_like(x), np.zeros_like(x)
    for k in range(len(x)):
        y[k] = sum(W[p] @ get_sample(x, k - p) for p in range(L + 1))
        if rule == "standard":
            product = outer(phi(y[k]), x[k]) @ adjoint(W[0])
            Gamma = np.eye(m) if holonomic else np.diag(np.diag(product))
            dW = [(Gamma - product) @ W[0]] + [
                -outer(phi(y[k]), get_sample(x, k - p)) for p in range(1, L + 1)
            ]
        else:
            u[k] = sum(adjoint(W[L - r]) @ get_sample(y, k - r) for r in range(L + 1))
            Lambda = np.eye(m) if holonomic else np.diag(phi(y[k]) * y[k].conj())
            dW = [
                Lambda @ W[p] - outer(phi(get_sample(y, k - L)), get_sample(u, k - p)) for p in range(L + 1)
            ]
        W = [W[p] + eta * dW[p] for p in range(L + 1)]
    return y


def run_ica(y, eta):
    """Choi, Cichocki and Amari: (28) to (30)."""
    U, z = np.eye(y.shape[1]), np.zeros_like(y)
    for k in range(len(y)):
        z[k] = U @ y[k]
        U = U + eta * (np.eye(len(U)) - outer(SCORES["cubic"](z[k]), z[k])) @ U
    return z


def build_controller_form(order, m):
    return np.eye(order * m, k=-m), np.eye(order * m, m)


def run_demixer(u, A, B, eta, estimator, Q=None, R=None):
    """Zhang and Cichocki: (5), (20), (21), (25), and the Kalman steps, or (27), or neither."""
    m, n = u.shape[1], len(A)
    C, D, x, P = np.zeros((m, n)), np.eye(m), np.zeros(n), np.eye(n)
    signals = {name: [] for name in ("y", "x", "r", "phi", "C", "next_state")}
    for k in range(len(u)):
        y = C @ x + D @ u[k]
        phi = SCORES["cubic"](y)
        dC = eta * (-outer(phi, x) + (np.eye(m) - outer(phi, y)) @ C)
        dD = eta * (np.eye(m) - outer(phi, y)) @ D
        r = dC @ x + dD @ u[k]
        estimate = x
        if estimator == "KalmanEstimator":
            K = P @ adjoint(C) @ np.linalg.inv(C @ P @ adjoint(C) + R)
            estimate = x + K @ r
            P = A @ (np.eye(n) - K @ C) @ P @ adjoint(A) + Q
        elif estimator == "BackpropEstimator":
            estimate = x - eta * adjoint(C) @ phi
        next_state = A @ estimate + B @ u[k]
        for name, value in zip(signals, (y, x, r, phi, C, next_state), strict=True):
            signals[name].append(value)
        x, C, D = next_state, C + dC, D + dD
    return {name: np.array(values) for name, values in signals.items()}
