"""When people have checked enough for another round of training."""

from salv.core.survey import Survey
from salv.workflows.versions import Training

FIRST_ROUND_FRAMES = 5
# Early frames teach the most, so rounds start short and grow with what the model already knows.
ROUND_GROWTH = 0.25


def round_size(learnt: Training | None) -> int:
    return max(FIRST_ROUND_FRAMES, round(ROUND_GROWTH * len(learnt.checks)) if learnt else 0)


def round_is_complete(survey: Survey, learnt: Training | None) -> bool:
    """Edits and deletions count as much as new frames."""
    changes = learnt.new(survey.checks) + learnt.outdated(survey.checks) if learnt else len(survey.checks)
    return changes >= round_size(learnt)
