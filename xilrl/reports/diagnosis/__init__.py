"""Why a run has ended behind its reference, and what to try. It reads only the run's folder."""
