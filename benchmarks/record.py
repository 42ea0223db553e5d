"""What is kept of one tool's run on one instance."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Record:
    """One run.

    Attributes:
        seconds: From trained model to the tool's answer, once its imports are done.
        first_seconds: The first call in a new process, with the tool's imports.
        peak_megabytes: Of the whole process up to the end of that call, Python and scikit-learn included.
        claimed: The objective that the tool reports.
        objective: The objective under the trained model's own prediction.
        violation: The worst relative violation of a constraint or bound under that prediction.
        killed: It overran the limit and was stopped.
        stored: It was read from an earlier run.
    """

    instance: str
    tool: str
    seconds: float
    description: str = ""
    first_seconds: float | None = None
    peak_megabytes: float | None = None
    proven: bool = False
    maximise: bool = True
    claimed: float | None = None
    objective: float | None = None
    bound: float | None = None
    violation: float = 0.0
    error: str = ""
    killed: bool = False
    stored: bool = False

    @property
    def gap(self) -> float | None:
        if self.claimed is None or self.bound is None:
            return None
        return abs(self.bound - self.claimed) / max(abs(self.claimed), 1e-9)
