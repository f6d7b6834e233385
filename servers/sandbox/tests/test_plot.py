"""`plot`, on small synthetic tables."""

import base64
import io
import shutil
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from xml.etree import ElementTree

import matplotlib
import pandas as pd
import pytest
from PIL import Image
from sandbox_backends import harness

from labrack_sandbox.plots import charts, heatmap, style, volcano
from labrack_sandbox.plots.columns import PlotTable
from labrack_sandbox.plots.spec import PlotSpec
from labrack_shared import LabrackError, SessionFiles

GROWTH = pd.DataFrame(
    {
        "strain": ["wt"] * 4 + ["ko"] * 4,
        "hours": [10, 10, 2, 2] * 2,
        "od": [1.0, 3.0, 0.1, 0.3, 4.0, 6.0, 0.0, None],
        "ph": [7.0] * 8,
    }
)
GENES = pd.DataFrame(
    {
        "gene": ["up", "down", "small", "unsure", "untested", "zero"],
        "log2FoldChange": [2.0, -1.0, 0.5, 3.0, 1.0, 4.0],
        "padj": [1e-4, 0.01, 1e-3, 0.05, None, 0.0],
    }
)


def draw(frame, kind, x=None, y=(), **options):
    """Draws in this process, where what is on the axes can be read back."""
    unset = dict.fromkeys(("group", "label", "value", "title", "x_label", "y_label", "bins"))
    unset |= {"log_x": False, "log_y": False, "p_cutoff": 0.05, "log2_cutoff": 1}
    spec = PlotSpec(kind, x, [y] if isinstance(y, str) else list(y), **unset | options)
    kinds = {**charts.KINDS, "heatmap": heatmap.heatmap, "volcano": volcano.volcano}
    with matplotlib.rc_context(style.STYLE):
        axes, table = style.new_axes(), PlotTable(frame, [])
        fields = kinds[kind](axes, table, spec)
        style.label_axes(axes, spec)
        axes.figure.draw_without_rendering()
    return axes, fields, " ".join(table.notes)


def texts(labels):
    return [label.get_text() for label in labels]


def test_scatter_on_a_log_axis_says_what_it_left_out():
    axes, fields, notes = draw(GROWTH, "scatter", "hours", " OD", group="strain", log_y=True)
    assert axes.collections[1].get_offsets().tolist() == [[10, 4], [10, 6]]
    assert texts(axes.get_legend().get_texts()) == ["wt", "ko"]
    assert fields == {"points": 6}
    assert "1 of 8 points with a missing" in notes
    assert "1 of 8 points with a value of 0 or less" in notes
    assert "0.5" in texts(axes.get_yticklabels())


def test_scatter_labels_points_and_shades_by_a_number():
    frame = pd.DataFrame({"x": range(10), "y": range(10), "name": list("abcdefghij")})
    axes, _, _ = draw(frame, "scatter", "x", "y", label="name", group="x")
    assert {text.get_text(): text.xy for text in axes.texts}["c"] == (2, 2)
    assert axes.collections[0].get_array().tolist() == list(range(10))


def test_a_line_runs_in_order_through_the_means():
    axes, _, _ = draw(GROWTH, "line", "hours", "od", group="strain")
    assert axes.lines[0].get_xydata().tolist() == [[2, 0.2], [10, 2.0]]
    assert axes.get_ylabel() == "od (mean ± SD)"


def test_several_columns_are_series_over_dates_or_names():
    frame = pd.DataFrame({"day": pd.to_datetime(["2026-01-02", "2026-01-01"]), "a": [2, 1]})
    axes, _, _ = draw(frame.assign(b=[4, 3]), "line", "day", ["a", "b"])
    assert [line.get_ydata().tolist() for line in axes.lines] == [[1, 2], [3, 4]]
    axes, _, notes = draw(GROWTH, "line", "strain", "ph")
    assert "spaced evenly" in notes
    assert texts(axes.get_xticklabels()) == ["wt", "ko"]


def test_bars_are_means_or_counts():
    axes, fields, _ = draw(GROWTH, "bar", "hours", "od", group="strain")
    assert texts(axes.get_xticklabels()) == ["2", "10"]
    assert [bar.get_height() for bar in axes.patches] == [0.2, 2, 0, 5]
    assert fields["summary"][1] == {"x": "10", "group": "wt", "n": 2, "mean": 2, "sd": 1.41421}
    axes, _, _ = draw(GROWTH.assign(strain=[None, *"aaabbbb"]), "bar", "strain")
    assert [bar.get_height() for bar in axes.patches] == [1, 3, 4]
    assert texts(axes.get_xticklabels()) == ["(missing)", "a", "b"]


def test_a_log_axis_changes_no_mean_or_median():
    counts = pd.DataFrame({"dose": [1, 1, 1, 2], "cfu": [0, 100, 200, 0]})
    axes, fields, notes = draw(counts, "bar", "dose", "cfu", log_y=True)
    assert [(bar["n"], bar["mean"]) for bar in fields["summary"]] == [(3, 100), (1, 0)]
    assert "2 of 4 values are 0 or less" in notes
    assert axes.get_ylim()[0] > 1
    assert draw(counts, "box", "dose", "cfu", log_y=True)[1]["summary"][0]["median"] == 100
    assert draw(counts, "line", "dose", "cfu", log_y=True)[0].lines[0].get_ydata()[0] == 100


@pytest.mark.parametrize("typed", ["WT", "wt.", "wt\u00a0"])
def test_names_that_look_alike_are_pointed_out(typed):
    _, fields, notes = draw(pd.DataFrame({"strain": ["wt", typed]}), "bar", "strain")
    assert len(fields["summary"]) == 2
    assert f"both 'wt' and {typed!r}" in notes


def test_a_histogram_counts_every_value():
    frame = pd.DataFrame({"n": [1, 2, 2, 3, 3, 3], "wide": [1, 5, 20, 50, 80, 1000]})
    assert [bar.get_height() for bar in draw(frame, "histogram", "n")[0].patches] == [1, 2, 3]
    axes, _, _ = draw(frame, "histogram", "wide", bins=3, log_x=True)
    assert [bar.get_height() for bar in axes.patches] == [2, 3, 1]


def test_boxes():
    _, fields, _ = draw(GROWTH, "box", "strain", "od")
    assert fields["summary"][1] == {"x": "ko", "n": 3, "q1": 2, "median": 4, "q3": 5}
    axes, _, _ = draw(GROWTH, "box", y=["od", "ph"])
    assert texts(axes.get_xticklabels()) == ["od", "ph"]


def test_heat_maps_of_a_matrix_and_of_a_long_table():
    plate = pd.DataFrame({"row": ["A", "B"], "1": [1.0, None], "2": [-3.0, 4.0]})
    axes, _, notes = draw(plate, "heatmap")
    assert axes.images[0].get_array().tolist() == [[1, -3], [None, 4]]
    assert axes.images[0].get_clim() == (-4, 4)
    assert texts(axes.get_yticklabels()) == ["A", "B"]
    assert "1 of 4 cells are grey" in notes
    axes, _, _ = draw(GROWTH, "heatmap", "hours", "strain", value="od")
    assert axes.images[0].get_array().tolist() == [[0.2, 2], [0, 5]]


def test_a_plate_keeps_its_unused_columns():
    plate = pd.DataFrame({"row": ["A", "B"], "1": [8.21e6, 3e-5], "2": None, "3": [62.5, 1e10]})
    axes, _, notes = draw(plate, "heatmap")
    assert texts(axes.get_xticklabels()) == ["1", "2", "3"]
    assert texts(axes.texts) == ["8.2e6", "62.5", "3e-5", "1e10"]
    assert notes == "2 of 6 cells are grey: their value is missing."


LEVELS = {"liver": [1.5, 3.0, 2.0], "brain": [2.0, 4.0, 1.0]}
COUNTS = {"liver": [15, 3000, 0], "brain": [20, 4100, 7]}
ENTREZ, SYMBOLS = [7157, 672, 1956], ["TP53", "BRCA1", "EGFR"]


@pytest.mark.parametrize(
    ("others", "data", "names"),
    [
        ({"entrez": ENTREZ}, LEVELS, ENTREZ),
        ({"Gen-Nummer": [7, 2, 5]}, LEVELS, [7, 2, 5]),
        ({"GeneID": ENTREZ}, COUNTS, ENTREZ),
        ({"ncbi_tax_id": [9606.0, 562.0, None]}, COUNTS, [9606, 562, "(missing)"]),
        ({"Time (h)": [0, 0.5, 1]}, LEVELS, [0, 0.5, 1]),
        ({"µM": [0.1, 1, 10]}, {"0.5": [1.5, 2, 3], "5": [4.5, 5, 6]}, [0.1, 1, 10]),
        ({"EntrezGene.ID": ENTREZ, "symbol": SYMBOLS}, COUNTS, SYMBOLS),
        ({"symbol": SYMBOLS, "Kennung": ENTREZ, "padj": [0.1, 0.2, 0.3]}, LEVELS, SYMBOLS),
        ({"Geneid": SYMBOLS, **dict.fromkeys(("Chr", "Start", "Length"), ENTREZ)}, COUNTS, SYMBOLS),
        ({"symbol": SYMBOLS, "lfcSE": [0.3, 0.2, 0.3], "stat": [7.0, -7.0, 0.3]}, LEVELS, SYMBOLS),
        ({"entrez": ENTREZ, "kidney": ["1.5", "<LOD", "2"]}, LEVELS, ENTREZ),
        (
            {"gene": SYMBOLS},
            {"lipid": [1, 2, 3], "Day 1": [0.5, 2, 1], "rep1": ENTREZ[:1] * 3} | COUNTS,
            SYMBOLS,
        ),
        ({}, COUNTS, [1, 2, 3]),
        ({"patient": [17, 4, 9]}, COUNTS, [17, 4, 9]),
        ({"gene": SYMBOLS, "day": [7, 0, 7], "total": [3.5, 7.0, 3.0]}, LEVELS, SYMBOLS),
        ({}, {"0 h": ENTREZ, "6 h": LEVELS["liver"], "24 h": LEVELS["brain"]}, [1, 2, 3]),
    ],
)
def test_a_heat_map_draws_only_measurements_and_names_the_other_columns(others, data, names):
    axes, _, notes = draw(pd.DataFrame(others | data), "heatmap")
    assert texts(axes.get_xticklabels()) == list(data)
    assert axes.images[0].get_array().T.tolist() == list(data.values())
    assert texts(axes.get_yticklabels()) == list(map(str, names))
    assert all(name in notes for name, values in others.items() if values != SYMBOLS)


@pytest.mark.parametrize("values", [COUNTS, LEVELS])
@pytest.mark.parametrize(
    "names",
    [
        *("Patient,Control", "Donor,Patient", "Human,Mouse", "Day,Night", "Start,End", "Pos,Neg"),
        *("N,P", "Total,Nuclear", "Time (0 h),Time (2 h)", "101,102"),
    ],
)
def test_a_matrix_is_drawn_whole_whatever_its_samples_are_called(names, values):
    data = dict(zip(names.split(","), values.values(), strict=True))
    axes, _, notes = draw(pd.DataFrame({"gene": SYMBOLS} | data), "heatmap")
    assert (texts(axes.get_xticklabels()), notes) == (list(data), "")


def test_the_notes_name_or_count_every_column_that_is_left_out():
    hidden = {f"id (kit {n})": ENTREZ for n in range(70)}
    notes = draw(pd.DataFrame({"gene": SYMBOLS} | hidden | LEVELS), "heatmap")[2]
    assert notes.endswith("id (kit 59) and 10 more.")


def test_a_column_that_is_asked_for_is_drawn_whatever_its_name():
    axes, _, _ = draw(
        pd.DataFrame({"id": ENTREZ, "length": ENTREZ} | LEVELS), "heatmap", y=["length", "liver"]
    )
    assert texts(axes.get_xticklabels()) == ["length", "liver"]


def test_identifiers_are_no_values_of_a_long_table_and_no_colour_scale():
    frame = pd.DataFrame({"gene": SYMBOLS, "tissue": "liver", "entrez": ENTREZ})
    _, fields, notes = draw(frame.assign(tpm=[1, 2, 3]), "heatmap", "tissue", "gene")
    assert fields["max"] == 3 and "entrez" in notes
    with pytest.raises(LabrackError, match="needs a column for value"):
        draw(frame, "heatmap", "tissue", "gene")
    patients = pd.DataFrame({"patient": range(100, 112), "x": 1.5, "y": 2.5})
    axes, _, _ = draw(patients, "scatter", "x", "y", group="patient")
    assert texts(axes.get_legend().get_texts()) == list(map(str, range(100, 112)))


@pytest.mark.parametrize(("y", "count"), [("dose", 4), ("row", 3)])
def test_numbers_can_name_the_rows_of_a_long_table(y, count):
    frame = pd.DataFrame({"col": [1, 2, 1, 2], y: [1, 1, 5, 5], "od": [0.1, 0.2, 0.3, 0.4]})
    axes, _, _ = draw(frame[:count], "heatmap", "col", y)
    assert texts(axes.get_yticklabels()) == ["1", "5"]
    assert axes.images[0].get_array().compressed().tolist() == [0.1, 0.2, 0.3, 0.4][:count]


def test_one_column_of_numbers_is_drawn_beside_names_that_repeat():
    frame = pd.DataFrame({"strain": ["wt", "wt", "ko", "ko"], "od": [0.1, 0.2, 0.3, 0.4], "ph": 7})
    axes, _, _ = draw(frame, "heatmap", "strain", "od")
    assert axes.images[0].get_array().tolist() == [[0.1], [0.2], [0.3], [0.4]]


def test_names_that_look_like_numbers_stay_apart():
    axes, _, _ = draw(pd.DataFrame({"clone": ["4.1", "4.10"], "od": [1, 2]}), "line", "clone", "od")
    assert texts(axes.get_xticklabels()) == ["4.1", "4.10"]


def test_elapsed_times_are_in_order_and_in_a_named_unit():
    frame = pd.DataFrame(
        {"time": pd.to_timedelta(["26h", "30min", "9h", None]), "od": [3, 1, 2, 4]}
    )
    axes, _, notes = draw(frame, "line", "time", "od")
    assert axes.lines[0].get_xydata().tolist() == [[0.5, 1], [9, 2], [26, 3]]
    assert axes.get_xlabel() == "time (h)" and "1 of 4 points with a missing" in notes
    axes, _, _ = draw(frame, "bar", "time", "od")
    assert texts(axes.get_xticklabels()) == ["0:30:00", "9:00:00", "26:00:00", "(missing)"]
    axes, fields, _ = draw(frame, "box", y="time")
    assert (axes.get_ylabel(), fields["summary"][0]["median"]) == ("time (h)", 9)
    assert draw(frame, "histogram", "time")[0].get_xlabel() == "time (h)"
    assert texts(draw(frame, "heatmap")[0].get_yticklabels())[:2] == ["26:00:00", "0:30:00"]


@pytest.mark.parametrize("mark", [".", ","])
def test_a_volcano_draws_p_values_below_floating_points_range_at_their_height(mark):
    p = [text.replace(".", mark) for text in ("1e-655", "1.0e-900", "0.01", "NA", "0")]
    frame = pd.DataFrame({"pvalue": p, "logFC": [2, -3, 4, 1, 5], "entrez": [1, 2, 3, 4, 5]})
    axes, fields, notes = draw(frame, "volcano")
    assert (fields["points"], fields["up"], fields["down"]) == (4, 3, 1)
    named = {text.get_text(): text.xy for text in axes.texts}
    assert named == {"1": (2, 655), "2": (-3, 900), "3": (4, 2), "5": (5, 900)}
    assert "1 p-values of 0" in notes
    assert draw(frame, "histogram", "pvalue")[1]["points"] == 4
    assert "below 1e-308" in draw(frame, "scatter", "pvalue", "logFC", log_x=True)[2]


def test_a_volcano_finds_its_columns_and_counts_the_hits():
    axes, fields, notes = draw(GENES, "volcano")
    assert (fields["points"], fields["up"], fields["down"]) == (5, 2, 1)
    named = {text.get_text(): text.xy for text in axes.texts}
    assert named == {"zero": (4, 4), "up": (2, 4), "down": (-1, 2)}
    assert "p-values of 0" in notes
    assert draw(GENES, "volcano", p_cutoff=0.1, log2_cutoff=0)[1]["up"] == 4


@pytest.mark.parametrize(
    ("frame", "arguments", "options", "cause"),
    [
        (GROWTH, ("scatter", "hours"), {}, "needs a column for y"),
        (GROWTH, ("bar", "hours", "strain"), {}, "holds text such as 'wt'"),
        (GROWTH.assign(n=[*"1234567", "<LOD"]), ("line", "n", "od"), {}, "'<LOD'"),
        (GROWTH, ("bar", "strain", "od"), {"log_x": True}, "no log scale"),
        (GROWTH.assign(od=None), ("line", "hours", "od"), {}, "No row"),
        (
            GROWTH.assign(day=pd.Timestamp("2026-01-02")),
            ("box", "strain", "day"),
            {},
            "holds dates",
        ),
        (GROWTH, ("histogram", "od", "ph"), {}, "x alone"),
        (GROWTH, ("volcano", "od", "ph"), {}, "needs p-values"),
        (pd.DataFrame({"n": range(99)}), ("bar", "n"), {}, "99 different values"),
    ],
)
def test_refusals_name_the_cause(frame, arguments, options, cause):
    with pytest.raises(LabrackError) as refusal:
        draw(frame, *arguments, **options)
    assert cause in str(refusal.value)


@pytest.fixture(scope="module")
def plotter(tmp_path_factory):
    with harness(tmp_path_factory.mktemp("plot"), {"backend": "bubblewrap"}) as running:
        running.user().files.save("growth.csv", GROWTH.to_csv(index=False))
        yield running.user()


def test_a_spreadsheets_export_is_saved_and_shown(plotter):
    saved = GROWTH.to_csv(index=False, sep=";", decimal=",", lineterminator="\r\n")
    plotter.files.save("excel.csv", saved.encode("utf-8-sig"))
    plotter.files.save("figures/excel-bar.png", "an earlier figure")
    result = plotter.raw("plot", path="excel.csv", kind="bar", x="strain", y="od")
    assert result.structured_content["path"] == "figures/excel-bar-2.png"
    assert result.structured_content["summary"][0]["mean"] == 1.1
    assert Image.open(io.BytesIO(base64.b64decode(result.content[1].data))).size == (800, 500)
    with plotter.files.open("figures/excel-bar-2.png") as file:
        assert Image.open(file).size == (1760, 1100)


@pytest.mark.heavy
def test_the_readers_types_and_notes_reach_the_figure_and_the_reply(plotter):
    table = "entrez,day,logFC,padj\n7157,01/02/2026,2.5,7e-655\n672,01/01/2026,-1.5,0.5\n1,,3,NA\n"
    plotter.files.save("hits.csv", table)
    reply = plotter.result("plot", path="hits.csv", kind="volcano")
    assert (reply["points"], reply["up"]) == (2, 1)
    assert any(note.startswith("padj") and "e-" in note for note in reply["notes"])
    reply = plotter.result("plot", path="hits.csv", kind="bar", x="day", y="logFC", dates="MDY")
    assert [bar["x"] for bar in reply["summary"]] == ["2026-01-01", "2026-01-02", "(missing)"]


def test_a_figure_drawn_over_a_file_can_be_undone(plotter):
    plotter.files.save("gel.png", b"the only copy")
    reply = plotter.result(
        "plot", path="growth.csv", kind="box", x="strain", y="od", output="gel.png"
    )
    assert reply["undo"].startswith("Replaced 'gel.png'.")
    plotter.call("file_restore", path="gel.png")
    with plotter.files.open("gel.png") as file:
        assert file.read() == b"the only copy"


@pytest.mark.heavy
def test_figures_drawn_at_once_get_a_name_each(plotter, monkeypatch):
    all_have_a_name, copy_in = threading.Barrier(2, timeout=120), SessionFiles.copy_in

    def copy_in_together(files, source, path, **options):
        if path == "figures/growth-box.png":
            all_have_a_name.wait()
        return copy_in(files, source, path, **options)

    def plot(title):
        return plotter.result(
            "plot", path="growth.csv", kind="box", x="strain", y="od", title=title
        )

    monkeypatch.setattr(SessionFiles, "copy_in", copy_in_together)
    with ThreadPoolExecutor() as threads:
        paths = {reply["path"] for reply in threads.map(plot, "ab")}
    assert paths == {f"figures/growth-box{number}.png" for number in ("", "-2")}
    assert len({(plotter.files.root / path).read_bytes() for path in paths}) == 2


@pytest.mark.heavy
def test_labels_stay_text(plotter):
    names = ["$5 and $\\oops{", "_hidden", "<script>&"]
    table = pd.DataFrame({"name": names, "n": [1, 20, 300]})
    plotter.files.save("names.csv", table.to_csv(index=False))
    chart = {"path": "names.csv", "kind": "scatter", "x": "n", "y": ["n"], "group": "name"}
    plotter.result("plot", **chart, title="$a^$\x01b", log_y=True, output="out/names.svg")
    with plotter.files.open("out/names.svg") as file:
        written = {text.text for text in ElementTree.parse(file).iterfind(".//{*}text")}
    assert {*names, "$a^$ b", "100"} <= written
    reply = plotter.result("plot", **chart, output="names.PDF", title="剂量反应曲线")
    chinese = shutil.which("fc-list") and subprocess.check_output(["fc-list", ":lang=zh"])
    assert any("No installed font" in note for note in reply["notes"]) == (not chinese)
    with plotter.files.open("names.PDF") as file:
        content = file.read()
    assert content.startswith(b"%PDF")
    assert b"/ToUnicode" in content


def test_a_wrong_column_lists_the_right_ones(plotter):
    failure = plotter.fails("plot", path="growth.csv", kind="line", x="hour", y="od")
    assert failure.code == "invalid_input"
    assert "Did you mean 'hours'? The columns are: strain, hours, od, ph." in failure.message
    assert ".svg" in plotter.fails("plot", path="growth.csv", kind="bar", output="a.csv").message
    unused = plotter.fails("plot", path="growth.csv", kind="bar", x="strain", value="od")
    assert unused.message == "value is for heatmap, not for bar."
    assert plotter.fails("plot", path="absent.csv", kind="bar").code == "not_found"


@pytest.mark.heavy
def test_chosen_columns_of_a_wide_table(plotter):
    rows = [[f"g{g}" for g in range(20_000)], *(range(s, s + 20_000) for s in range(3))]
    lines = (f"s{n}," * bool(n) + ",".join(map(str, row)) for n, row in enumerate(rows))
    plotter.files.save("wide.csv", "\n".join(lines))
    reply = plotter.result("plot", path="wide.csv", kind="heatmap", y=["G7", "g19999"])
    assert [reply[key] for key in ("rows", "columns", "min", "max")] == [3, 2, 7, 20_001]
    typo = plotter.fails("plot", path="wide.csv", kind="scatter", x="g1", y="g19999x")
    assert "Did you mean 'g19999'?" in typo.message
    assert "in y" in plotter.fails("plot", path="wide.csv", kind="heatmap").next_step
