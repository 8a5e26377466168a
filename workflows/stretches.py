"""Which frames the tracker should see around those that need proposals."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable

from salv.core.frames import Frame
from salv.core.survey import Survey

# A round looks at no more frames than this beyond those it was asked for, however long the footage.
MOST_CONTEXT_FRAMES = 1000


def stretches_around(frames: Iterable[Frame], survey: Survey) -> list[list[Frame]]:
    """Return runs of consecutive frames that reach as far to both sides of the given ones as the limit allows."""
    clips, numbers = survey.clips, defaultdict(set)
    for frame in frames:
        numbers[frame.media].add(frame.number)
    if survey.is_short:
        return [[Frame(clip, number) for number in range(clips[clip])] for clip in numbers]
    limit = sum(map(len, numbers.values())) + MOST_CONTEXT_FRAMES

    def spans(reach: int) -> list[tuple[str, int, int]]:
        found: list[tuple[str, int, int]] = []
        for clip, own in numbers.items():
            for number in sorted(own):
                start, end = max(0, number - reach), min(clips[clip], number + reach + 1)
                if found and found[-1][0] == clip and start <= found[-1][2]:
                    start = found.pop()[1]
                found.append((clip, start, end))
        return found

    reaches = range(1, MOST_CONTEXT_FRAMES + 1)
    reach = bisect_right(reaches, limit, key=lambda reach: sum(end - start for _, start, end in spans(reach)))
    return [[Frame(clip, number) for number in range(start, end)] for clip, start, end in spans(reach)]
