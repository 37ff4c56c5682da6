"""The building block of every reference controller in the suite."""

from dataclasses import dataclass


@dataclass
class Pi:
    """With anti-windup by conditional integration: the integral stops while it would push further into a limit."""

    gain: float
    integral_time_s: float
    sample_time_s: float
    integral: float = 0.0

    def __call__(self, error: float, low: float, high: float, feed_forward: float = 0.0) -> float:
        increment = self.gain * error * self.sample_time_s / self.integral_time_s
        wanted = feed_forward + self.gain * error + self.integral + increment
        output = min(max(wanted, low), high)
        if (wanted - output) * increment <= 0:
            self.integral += increment
        return output
