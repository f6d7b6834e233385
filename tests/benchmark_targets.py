"""A benchmark prints each figure beside its target, and fails if it has missed any."""

import sys

_missed = []


def report(figure, is_met):
    """`figure` is a line that names its target. `is_met` is None where it has none."""
    print(f"{'' if is_met is None else 'met' if is_met else 'MISSED':7}{figure}", flush=True)
    if is_met is not None and not is_met:
        _missed.append(figure)


def finish():
    sys.exit(f"Targets missed: {len(_missed)}" if _missed else 0)
