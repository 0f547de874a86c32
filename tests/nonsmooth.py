"""Standard nonsmooth test functions, each the largest of some smooth pieces.

Each returns the values and the gradients of its pieces.
"""

import numpy as np


def charalambous_bandler(powers):
    def pieces(x):
        exponential = 2 * np.exp(x[1] - x[0])
        values = [np.sum(x**powers), np.sum((2 - x) ** 2), exponential]
        gradients = [powers * x ** (powers - 1), 2 * (x - 2), [-exponential, exponential]]
        return np.array(values), np.array(gradients)

    return pieces


def rosen_suzuki(x):
    squares = np.array([[1, 1, 2, 1], [1, 1, 1, 1], [1, 2, 1, 2], [1, 1, 1, 0]])
    linear = np.array([[-5, -5, -21, 7], [1, -1, 1, -1], [-1, 0, 0, -1], [2, -1, 0, -1]])
    mix = np.array([[1, 0, 0, 0], [1, 10, 0, 0], [1, 0, 10, 0], [1, 0, 0, 10]])
    return mix @ (squares @ x**2 + linear @ x - [0, 8, 10, 5]), mix @ (2 * squares * x + linear)


def shor(x):
    digits = "00000 21113 12112 14122 32101 02101 11111 10121 00210 11200"
    offsets = x - np.array([[int(digit) for digit in centre] for centre in digits.split()])
    weights = np.array([1, 5, 10, 2, 4, 3, 1.7, 2.5, 6, 3.5])
    return weights * (offsets**2).sum(axis=1), 2 * weights[:, None] * offsets


def maxquad(x):
    k, i, j = np.ogrid[1:6, 1:11, 1:11]
    upper = np.exp(i / j) * np.cos(i * j) * np.sin(k) * (i < j)
    A = upper + upper.transpose(0, 2, 1)
    A += (i == j) * (i / 10 * np.abs(np.sin(k)) + np.abs(A).sum(axis=2, keepdims=True))
    b = (np.exp(i / k) * np.sin(i * k))[:, :, 0]
    return A @ x @ x - b @ x, 2 * A @ x - b


# name: pieces, start, optimum
FUNCTIONS = {
    "CB2": (charalambous_bandler(np.array([2, 4])), [1, -0.1], 1.9522245),
    "CB3": (charalambous_bandler(np.array([4, 2])), [2, 2], 2),
    "Rosen-Suzuki": (rosen_suzuki, [0, 0, 0, 0], -44),
    "Shor": (shor, [0, 0, 0, 0, 1], 22.600162),
    "MAXQUAD": (maxquad, [1] * 10, -0.841408334596),
}
