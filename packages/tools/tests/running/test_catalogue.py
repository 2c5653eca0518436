import asyncio
import json

from hypothesis import given, settings
from hypothesis import strategies as st

from generalist.core import ToolSpec, tool
from generalist.tools import CodeMode, builtin_tools


class Echo:
    """Returns its own name and the arguments that it got."""

    def __init__(self, name, schema=None, family="server", description=""):
        self.spec = ToolSpec(name, description, schema or {}, family=family)
        self.closed = False

    def validate(self, arguments):
        pass

    async def run(self, arguments, context):
        return [self.spec.name, arguments]

    def prepare(self):
        pass

    async def aclose(self):
        self.closed = True


def test_families_are_named_or_counted():
    few = [Echo("fetch", family="web"), Echo("web-search", family="web")]
    many = [Echo(f"hub_{n}", family="hub") for n in range(200)]
    description = CodeMode([*builtin_tools(), *few, *many]).spec.description
    assert (
        "tools.bash(command: str, timeout: float = 120, outside: bool = False, "
        "cwd: str = '.', env: dict | None = None) -> str" in description
    )
    assert description.endswith("\nweb: fetch, web_search\nhub: 200 in all")
    assert "tools.search" in description
    assert "tools.search" not in CodeMode(builtin_tools()).spec.description


@settings(max_examples=30)
@given(st.lists(st.text(min_size=1), min_size=1), st.text(), st.integers(1, 400), st.integers(1, 9))
def test_no_number_of_families_passes_the_budget(stems, name, count, size):
    tools = [
        Echo(f"{name}{n}", family=f"{stems[n // size % len(stems)]}{n // size}")
        for n in range(count)
    ]
    assert len(json.dumps(CodeMode(tools).spec.description)) < 1_900


KEYWORDS = ["properties", "required", "type", "enum", "anyOf", "items", "$ref", "default", "a"]
VALUES = st.recursive(
    st.sampled_from([None, True, False, 1, "a", "array", "#", "#/properties/a", "#/items"]),
    lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from(KEYWORDS) | st.text(), inner),
    max_leaves=12,
)


@given(st.text(), st.dictionaries(st.sampled_from(KEYWORDS), VALUES))
def test_any_name_and_schema_has_a_signature(name, schema):
    line = CodeMode([Echo(name, schema, family="")]).spec.description.split("\n")[-1]
    compile(f"def {line.removeprefix('tools.')}: pass", "signature", "exec")


async def test_odd_tools_stay_callable(make_python):
    referring = {
        "$ref": "#/$defs/it",
        "$defs": {
            "it": {
                "properties": {"a-b": True, "a_b": {"$ref": "#/$defs/n"}, "_more": False},
                "required": ["class"],
            },
            "n": {"type": "integer"},
        },
    }
    names = ["search", "ToolError", "a-b", "a.b", "a_b", "import", "__dir__", "3d", "ﬁle", "grep-"]
    python = make_python(*map(Echo, names), Echo("odd", referring), persistent=False)
    script = """
import inspect
assert issubclass(tools.ToolError, Exception)
assert tools.a_b(x=1) == ["a_b", {"x": 1}]
assert tools.odd(1, 2, class_=3)[1] == {"a-b": 1, "a_b": 2, "class": 3}
assert tools.odd(**{"a-b": 1, "class": 3})[1] == {"a-b": 1, "class": 3}
assert "a_b: int" in str(inspect.signature(tools.odd)) and "$defs" in tools.odd.__doc__
assert tools.search("a.b").startswith("tools.a_b_3(")
for name in tools.search("server", 11).splitlines()[:11]:
    if "odd" not in name: print(eval(name.partition("(")[0] + "()")[0])
"""
    assert sorted((await python.text(script)).split()) == sorted(names)


async def test_search_ranks_and_gives_signatures(make_python):
    title = {"properties": {"title": {"type": "string"}}, "required": ["title"]}
    python = make_python(
        *(Echo(f"hub_{n}", description="Mentions an issue.") for n in range(200)),
        Echo("createIssue", title, "tracker", "Open a ticket.\n\nAt length."),
        Echo("forecast", {}, "web", "Get the weather."),
        persistent=False,
    )
    script = """
for query in ("creating issues", "tracker", "tickets", "createIssue"):
    assert tools.search(query).startswith("tools.createIssue(title: str)  # Open a ticket."), query
assert tools.search("what is the weather").startswith("tools.forecast(")
assert tools.search("issue").endswith("[191 more match. Pass a larger limit to see them.]")
assert "No tool matches" in tools.search("zebra")
assert {"search", "hub_199", "bash"} <= set(dir(tools))
tools.forcast()
"""
    last = (await python(script)).text.splitlines()[-1]
    assert last.startswith("AttributeError: There is no tools.forcast. Did you mean forecast?")
    assert len(last) < 200


async def test_a_programs_own_search_keeps_its_name(make_python):
    python = make_python(Echo("search", family=""), Echo("other"), persistent=False)
    assert "tools.search_tools(" in python.tool.spec.description
    script = "print(tools.search()[0], tools.search_tools('other'))"
    assert await python.text(script) == "search tools.other(**_more)\n"


async def test_tools_can_be_swapped_under_a_running_script(make_python):
    async def swap() -> None:
        assert python.tool.offer([Echo("new")]) == [python.tool]
        await asyncio.sleep(0)

    python = make_python(tool(swap), Echo("old"))
    assert await python.text("kept = tools.old; tools.swap(); print(kept()[0])") == "old\n"
    assert [spec.name for spec in python.tool.spec.bridges] == ["new"]
    assert await python.text("print(tools.new()[0], *dir(tools))") == "new new search\n"
    assert "no longer offered" in (await python("kept()")).text


async def test_a_sibling_has_its_own_variables_and_borrows_tools(make_python, rig, project):
    shared = Echo("shared")
    python = make_python(shared, environment={"PATH": "/usr/bin:/bin", "COLOUR": "red"})
    child = rig(python.tool.sibling([shared]))
    script = "import os; print('x' in dir(), os.getcwd(), os.environ['COLOUR'], tools.shared()[0])"
    await python.text("x = 1")
    assert await child.text(script) == f"False {project} red shared\n"
    await child.tool.aclose()
    assert not shared.closed
    assert await python.text("x") == "1\n"
    await python.tool.aclose()
    assert shared.closed
