"""What is kept of one tool's run on one instance."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Record:
    """One run.

    Attributes:
        seconds: From trained model to the tool's answer, once its imports are done.
        limit: The seconds that it was given.
        overrun: How far its slowest call went past that limit.
        first_seconds: The first call in a new process, with the tool's imports.
        peak_megabytes: Of the whole process up to the end of that call, Python and scikit-learn included.
        claimed: The objective that the tool reports.
        objective: The objective under the trained model's own prediction.
        violation: The worst relative violation of a constraint or bound under that prediction.
        killed: It overran the limit and was stopped.
        too_large: The model is past Gurobi's size-limited licence.
        skipped: Why the instance could not be made.
        stored: It was read from an earlier run.
    """

    instance: str
    tool: str
    seconds: float
    limit: float = 60.0
    description: str = ""
    method: str = ""
    overrun: float = 0.0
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
    too_large: bool = False
    skipped: str = ""
    stored: bool = False

    @property
    def ran(self) -> bool:
        return not (self.error or self.skipped or self.too_large)

    @property
    def timed_out(self) -> bool:
        # A solver's clock may stop it a little before ours would.
        return not self.proven and self.seconds >= 0.98 * self.limit

    @property
    def counted_seconds(self) -> float:
        return self.limit if self.timed_out else min(self.seconds, self.limit)
