"""`plot`'s labels of points, on small synthetic tables."""

from itertools import combinations

import numpy as np
import pandas as pd
from matplotlib.text import Text
from test_plot import draw


def assert_readable(axes):
    """No label touches another, another's line, or the edge of the axes."""
    boxes = {label: Text.get_window_extent(label) for label in axes.texts}
    assert not any(a.overlaps(b) for a, b in combinations(boxes.values(), 2))
    assert all(axes.bbox.count_contains(box.corners()) == 4 for box in boxes.values())
    for label in filter(lambda label: label.arrow_patch, boxes):
        line = label.arrow_patch.get_path()
        assert np.hypot(*(line.vertices[-1] - axes.transData.transform(label.xy))) < 4
        others = (box for other, box in boxes.items() if other is not label)
        assert not any(line.intersects_bbox(box, filled=False) for box in others)


def test_crowded_hits_are_all_named_and_joined_to_their_points():
    random = np.random.default_rng(0)
    cluster = {"logFC": random.normal(3, 0.03, 11), "padj": 10 ** random.normal(-10, 0.1, 11)}
    frame = pd.concat([pd.DataFrame(cluster), pd.DataFrame({"logFC": [-6], "padj": [1e-20]})])
    frame = frame.assign(gene=[f"GENE{number}" for number in range(12)]).reset_index(drop=True)
    axes, _, notes = draw(frame, "volcano")
    joined = {label.get_text(): bool(label.arrow_patch) for label in axes.texts}
    assert (joined, notes) == ({gene: gene != "GENE11" for gene in frame.gene}, "")
    assert_readable(axes)


def test_labels_without_room_are_left_out_and_counted():
    names = [f"a long sample name {number}" for number in range(40)]
    frame = pd.DataFrame({"x": [1] * 39 + [100], "y": [1] * 39 + [2], "name": names})
    axes, _, notes = draw(frame, "scatter", "x", "y", label="name", log_x=True)
    assert 5 < len(axes.texts) < 40
    assert f"room for {len(axes.texts)} of the 40" in notes
    assert_readable(axes)
