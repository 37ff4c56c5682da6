"""pcgym's equations under a Runge-Kutta solver, because its own integrator takes milliseconds for a step."""

import importlib.util
from importlib.metadata import distribution

import numpy as np
from scipy.optimize import fsolve

# Only this file is loaded. The package as a whole would import CasADi, Diffrax and do-mpc into every minion.
_spec = importlib.util.spec_from_file_location(
    "pcgym_model_classes", distribution("pcgym").locate_file("pcgym/model_classes.py")
)
model_classes = importlib.util.module_from_spec(_spec)
_spec.loader.exec_module(model_classes)


def pcgym_model(name: str):
    return getattr(model_classes, name)(int_method="casadi")  # That branch of its equations is plain NumPy.


def runge_kutta(model, state: list[float], inputs: np.ndarray, duration: float, substeps: int = 1) -> list[float]:
    """`duration` is in the model's unit of time. Lists are faster than arrays at this size."""
    step = duration / substeps
    for _ in range(substeps):
        k1 = model(state, inputs)
        k2 = model([x + step / 2 * k for x, k in zip(state, k1, strict=True)], inputs)
        k3 = model([x + step / 2 * k for x, k in zip(state, k2, strict=True)], inputs)
        k4 = model([x + step * k for x, k in zip(state, k3, strict=True)], inputs)
        slopes = zip(state, k1, k2, k3, k4, strict=True)
        state = [float(x + step / 6 * (a + 2 * (b + c) + d)) for x, a, b, c, d in slopes]
    return state


def steady_state(model, guess: list[float], inputs: np.ndarray) -> list[float]:
    return fsolve(model, guess, args=(inputs,)).tolist()
