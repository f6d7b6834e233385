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


def test_a_name_without_a_line_cannot_be_taken_for_a_neighbours():
    """The top hits are placed as those of the LNCaP cells."""
    folds = [2.7, 3.4, 5, 5.5, 4.7, 2.25, 3.1, 1.65, 2.2, 4.15, 4.2, 1.9, -11]
    heights = np.array([255, 255, 255, 227, 213, 204, 190, 180, 156, 153, 128, 126, 0])
    genes = [f"ENSG000001{number:05}" for number in range(13)]
    frame = pd.DataFrame({"gene": genes, "logFC": folds, "padj": 10.0**-heights})
    axes, _, notes = draw(frame, "volcano")
    assert (len(axes.texts), notes) == (12, "")
    assert_readable(axes)

    def is_near(name, owner):
        box = Text.get_window_extent(name).padded(9 * axes.figure.dpi / 72)
        return box.contains(*axes.transData.transform(owner.xy))

    for a, b in combinations(axes.texts, 2):
        assert (a.arrow_patch and b.arrow_patch) or not (is_near(a, b) or is_near(b, a))
