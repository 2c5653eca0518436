import base64
import io

import PIL.Image
import pytest

from generalist.core import Gate, Image

PLOT = "import matplotlib.pyplot as plt\n"
PILLOW = "from PIL import Image\nimage = Image.new('RGB', (3, 2))\n"


def sizes(result):
    files = (io.BytesIO(base64.b64decode(image.data)) for image in result.images)
    return [PIL.Image.open(file).size for file in files]


@pytest.fixture
def dot(project):
    PIL.Image.new("RGB", (5, 4)).save(project / "dot.txt", "JPEG")


async def test_figures_reach_the_model_once_each(make_python, python):
    script = """
plt.title('shown'); plt.show()
plt.title('displayed'); display(plt.gcf()); plt.gcf().show()
plt.figure(); plt.title('closed'); plt.close()
plt.figure(); plt.title('left open')
plt.figure()
last = plt.figure(); plt.title('last')
last
"""
    result = await python(PLOT + script)
    assert (result.outcome, result.text) == ("ok", "(no text)")
    assert [image.name for image in result.images] == ["shown", "displayed", "last", "left open"]
    assert all(width > 400 for width, _ in sizes(result))
    assert not (await python("print(1)")).images


async def test_a_failed_script_keeps_only_what_it_showed(make_python):
    python = make_python(environment={"MPLBACKEND": "TkAgg"})
    result = await python(PLOT + "plt.title('a'); plt.show(); plt.title('b'); 1 / 0")
    assert (result.outcome, [image.name for image in result.images]) == ("error", ["a"])
    result = await python("plt.plot([1]); print(plt.get_backend()); raise SystemExit")
    assert (result.text, [image.name for image in result.images]) == ("agg\n", ["figure"])


async def test_pillow_and_ipython_images_reach_the_model(python, dot):
    script = """
import IPython.display
image.show()
display(Image.new('CMYK', (5120, 2)), 'words', [1])
IPython.display.display(IPython.display.Image(open('dot.txt', 'rb').read()))
image
"""
    result = await python(PILLOW + script)
    assert result.text == "words\n[1]\n"
    assert sizes(result) == [(3, 2), (2560, 1), (5, 4), (3, 2)]


async def test_a_script_that_draws_nothing_imports_nothing_for_it(python):
    script = "import sys; print({'matplotlib', 'PIL', 'numpy'} & set(sys.modules))"
    assert await python.text(script) == "set()\n"


async def test_a_result_says_what_it_could_not_hold(fresh):
    script = """
import IPython.display
display(IPython.display.Image(b'not a picture', format='png'))
for _ in range(23):
    image.show()
"""
    result = await fresh(PILLOW + script)
    assert len(result.images) == 20
    assert "not shown: it is not a PNG" in result.text
    assert "Images left out: 3." in result.text


async def test_view_image_lands_on_the_script_and_only_reads(make_python, project, dot):
    (project.parent / "outside").write_bytes((project / "dot.txt").read_bytes())

    async def only_scripts(request):
        return "deny_once" if request.parent_id else "allow_once"

    gate = Gate(only_scripts, policy="standard", project=project)
    python = make_python(persistent=False, gate=gate)
    result = await python("print(tools.view_image('dot.txt'))")
    assert result.text == "[image: dot.txt]\n"
    assert result.images == (Image.from_bytes((project / "dot.txt").read_bytes(), "dot.txt"),)
    result = await python("tools.view_image('../outside')")
    assert (result.outcome, result.images) == ("denied", ())


async def test_the_wrong_tool_for_a_file_says_what_to_do(fresh, project, dot):
    PIL.Image.new("RGB", (1, 1)).save(project / "old.bmp")
    assert "use view_image" in (await fresh("tools.read_file('dot.txt')")).text
    assert "BMP images, so convert" in (await fresh("tools.view_image('old.bmp')")).text


async def test_a_chosen_backend_and_a_show_that_does_not_block_work_too(fresh):
    script = """
import matplotlib
matplotlib.use('Agg')
import matplotlib.pyplot as plt
plt.plot([1, 2]); plt.show(block=False); plt.pause(0.01)
plt.title('changed'); plt.savefig('out.png')
"""
    result = await fresh(script)
    assert (result.outcome, [image.name for image in result.images]) == (
        "ok",
        ["figure", "changed"],
    )
