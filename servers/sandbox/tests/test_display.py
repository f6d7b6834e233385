"""Images, fonts and progress bars in the replies of cells, on every backend."""

import base64
import io

import pytest
from PIL import Image
from sandbox_backends import python, r

IMPORTS = """
import io
from PIL import Image
from IPython import display as shown
from IPython.display import display, HTML, Markdown
red, jpeg = Image.new("RGB", (40, 20), "red"), io.BytesIO()
red.save(jpeg, "JPEG")
"""
SVG = """<svg xmlns="http://www.w3.org/2000/svg" width="4cm" height="2cm" viewBox="0 0 40 20">
{}</svg>"""
RED_SVG = SVG.format('<rect width="40" height="20" fill="red"/>')


def images(user, code, tool="run_python"):
    """The reply, and the images in it."""
    result = user.raw(tool, code=code)
    assert not result.is_error, result.content[0].text
    assert "Glyph" not in result.structured_content["stderr"]
    parts = (io.BytesIO(base64.b64decode(part.data)) for part in result.content[1:])
    return result.structured_content, [Image.open(part).convert("RGB") for part in parts]


@pytest.mark.parametrize(
    ("code", "kinds"),
    [
        ("red", ["png"]),
        ("display(red);", ["png"]),
        ("red.convert('CMYK')", ["jpeg", "png"]),
        ("shown.Image(red._repr_png_())", ["png"]),
        ("display(shown.Image(jpeg.getvalue()))", ["jpeg", "png"]),
        (f"shown.SVG({RED_SVG!r})", ["png", "svg"]),
        (f"display({{'image/svg+xml': {RED_SVG!r}}}, raw=True)", ["png", "svg"]),
    ],
)
def test_an_image_is_saved_and_shown(alice, code, kinds):
    reply, (image,) = images(alice, IMPORTS + code)
    (name,) = {path.partition(".")[0] for path in reply["files"]}
    assert name.startswith("figures/figure-")
    assert sorted(reply["files"]) == [f"{name}.{kind}" for kind in kinds]
    assert image.width / image.height == pytest.approx(2, abs=0.05)
    assert image.getpixel((10, 10)) == pytest.approx((255, 0, 0), abs=3)


@pytest.mark.parametrize("gap", ["nan", "inf"])
def test_a_ratio_image_is_scaled_by_its_finite_levels(alice, gap):
    code = f"ratio = Image.new('F', (4, 1))\nratio.putdata([float('{gap}'), 1, 2, 6])\nratio"
    _, (image,) = images(alice, IMPORTS + code)
    assert [image.getpixel((x, 0))[0] for x in (1, 2, 3)] == [0, 51, 255]


def test_the_text_of_an_svg_is_drawn(alice):
    svg = SVG.format('<text y="15" font-family="Absent, sans-serif">A1</text>')
    _, (image,) = images(alice, f"{IMPORTS}shown.SVG({svg!r})")
    assert image.convert("L").getextrema() == (0, 255)


def test_molecules(alice):
    code = """
from rdkit import Chem
from rdkit.Chem import Draw
water = Chem.MolFromSmiles("O")
display(Draw.MolsToGridImage([water] * 2, molsPerRow=2))
water
"""
    _, (grid, molecule) = images(alice, code)
    assert grid.size == (400, 200)
    assert any(red > 200 and green < 50 for _, (red, green, _) in molecule.getcolors())  # Oxygen.


@pytest.mark.parametrize("show", ["wells", "wells.convert('F')", "wells.save('wells.png')"])
def test_an_image_of_16_bits_is_not_all_white(alice, show):
    code = "import numpy\nwells = Image.fromarray(numpy.array([[0, 2000, 4000]], 'uint16'))\n"
    _, (image,) = images(alice, IMPORTS + code + show)
    assert list(image.convert("L").tobytes()) == pytest.approx([0, 127, 255], abs=1)


def test_other_values_stay_text(alice):
    code = """
from unittest.mock import Mock
class Broken:
    def _repr_svg_(self): raise ValueError("no")
    def __repr__(self): return "broken"
display(HTML("<b>A1</b>"), Markdown("# Plate"), Image.Image, Mock(__repr__=lambda _: "mock"))
display(1, display_id=True).update(2)
Broken()
"""
    reply = python(alice, IMPORTS + code)
    assert reply["stdout"] == "<b>A1</b>\n# Plate\n<class 'PIL.Image.Image'>\nmock\n1\n2\n"
    assert (reply["value"], reply["files"]) == ("broken", [])
    assert reply["stderr"] == "It could not be drawn: ValueError: no\n"


def test_a_character_is_drawn_in_the_installed_font_that_has_it(alice):
    """The font is synthetic: its one character, which no real font has, is a filled square."""
    code = """
from fontTools.fontBuilder import FontBuilder
from fontTools.pens.ttGlyphPen import TTGlyphPen
font, pen = FontBuilder(1000), TTGlyphPen(None)
pen.moveTo((0, 0)); pen.lineTo((0, 900)); pen.lineTo((900, 900)); pen.lineTo((900, 0))
pen.closePath()
font.setupGlyphOrder([".notdef", "square"]); font.setupCharacterMap({0x3FFF0: "square"})
font.setupGlyf({".notdef": TTGlyphPen(None).glyph(), "square": pen.glyph()})
font.setupHorizontalMetrics({".notdef": (1000, 0), "square": (1000, 0)})
font.setupHorizontalHeader(ascent=900, descent=0)
font.setupNameTable({"familyName": "Synthetic", "styleName": "Regular"})
font.setupOS2(); font.setupPost(); font.save("/tmp/synthetic.ttf")

import matplotlib.font_manager, matplotlib.pyplot as plt
matplotlib.font_manager.fontManager.addfont("/tmp/synthetic.ttf")
for style, text in (("default", ""), ("seaborn-v0_8-white", ""), ({"font.family": "serif"}, "$.$")):
    with plt.style.context(style):
        plt.figure().text(0, 0, chr(0x3FFF0) + text, size=100, color="red", weight="bold")
        plt.show()
"""
    _, figures = images(alice, code)
    assert len(figures) == 3
    for figure in figures:
        assert max(count for count, color in figure.getcolors() if color == (255, 0, 0)) > 180**2


@pytest.mark.parametrize(
    ("tool", "code"),
    [
        ("run_python", "import matplotlib.pyplot as plt\nplt.title({0!r})\nplt.show()\n"),
        ("run_r", "plot(1, main = {0!r})\n"),
    ],
)
def test_a_chinese_title_is_drawn(alice, tool, code):
    fonts = python(alice, "!fc-list :lang=zh")["stdout"]
    if not fonts:
        pytest.skip("No Chinese font is installed: apt install fonts-wqy-microhei")
    _, figures = images(alice, code.format("一一一") + code.format("鬱鬱鬱"), tool)
    # Boxes would take the same ink, where these have 1 and 29 strokes.
    light, heavy = (sum(255 - level for level in f.convert("L").tobytes()) for f in figures)
    assert heavy - light > 25_000


def test_a_script_can_draw_and_a_missing_font_is_named_once(alice):
    code = """%%writefile draw.py
import matplotlib.pyplot as plt
plt.rcParams["font.family"] = "Absent"
plt.plot([1, 2]); plt.show()
"""
    python(alice, code)
    reply, figures = images(alice, "!python draw.py")
    assert (len(figures), reply["stderr"].count("'Absent' not found")) == (1, 1)


def test_a_progress_bar_leaves_its_last_state(alice):
    code = """
from tqdm.notebook import tqdm
for _ in tqdm(range(400), mininterval=0, miniters=1, bar_format="{n}/{total}"): pass
"""
    assert python(alice, code)["stderr"] == "400/400\n"
    code = "bar <- txtProgressBar(0, 400, style = 3, width = 4)\n"
    code += "for (n in 1:400) setTxtProgressBar(bar, n)\nclose(bar)"
    assert r(alice, code)["stdout"] == "  |====| 100%\n"
