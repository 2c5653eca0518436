"""What a model with no native calls is told. `nox -s bench -- tasks` measures a change."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Step:
    code: str
    output: str


@dataclass(frozen=True, slots=True)
class Example:
    """A made-up turn. Weak models follow earlier turns far better than any description of them."""

    task: str
    steps: tuple[Step, ...]
    answer: str


@dataclass(frozen=True, slots=True)
class Style:
    rule: str
    """Joins the system text. It may hold the `{description}` of the `python` tool."""
    examples: tuple[Example, ...] = ()
    after_success: str = "Output:\n{output}"
    """How a script's `{output}` is given. It may also hold the user's `{task}`."""
    after_failure: str = "It did not succeed:\n{output}"
    after_nothing: str = ""
    """Takes the place of `after_success` if the script neither printed nor changed anything."""


_ONE_BLOCK = """\
To do or find out anything on this computer, reply with one Python code block. It will be run, and \
you will see what it prints."""

# Told only in words, a model describes its script and never writes the block.
FULL = Style(f"""\
{{description}}

{_ONE_BLOCK}

Asked what pet.txt says, you would reply:
```python
print(open("pet.txt").read())
```
Asked to save the word dog there, you would reply:
```python
with open("pet.txt", "w") as file:
    file.write("dog")
print("saved")
```
Asked for 37 * 91, you would reply:
```python
print(37 * 91)
```
Once the output shows that the task is done, answer briefly with no code.""")

_AVERAGE = Example(
    "What is the average of the age column in pets.csv?",
    (
        Step(
            'import csv\nrows = list(csv.DictReader(open("pets.csv")))\n'
            'print(sum(float(row["age"]) for row in rows) / len(rows))',
            "4.5",
        ),
    ),
    "The average age is 4.5.",
)
_EMPTY_PAGES = Example(
    "Which pages in the docs folder are empty?",
    (
        Step(
            'import glob\nfor path in glob.glob("docs/*"):\n'
            '    if open(path).read() == "":\n        print(path)',
            "docs/faq.md",
        ),
    ),
    "Only docs/faq.md is empty.",
)

# No example says anything before its block. A model that copies such words reports the work as
# done, and stops there.
SMALL = Style(
    f"{{description}}\n\n{_ONE_BLOCK} A block is run and not saved: to change a file, the block "
    "must write to that file. The first turns below are examples, about other files.",
    (
        _AVERAGE,
        _EMPTY_PAGES,
        Example(
            "Write greet.py, with a function that greets a name.",
            (
                Step(
                    "tools.write_file(\"greet.py\", r'''def greet(name):\n"
                    "    return \"Hello \" + name\n''')\n"
                    'print(tools.bash("python3 greet.py"))',
                    "[Created: greet.py.]",
                ),
            ),
            "I wrote greet.py.",
        ),
        Example(
            "The shipping cost comes out negative. Fix that.",
            (
                Step(
                    'print(tools.grep("shipping", context=2))',
                    "shop/cost.py:8:def shipping(weight):\n"
                    "shop/cost.py-9-    base = 4\n"
                    "shop/cost.py-10-    return base - weight * RATE",
                ),
                Step(
                    'text = tools.read_file("shop/cost.py")\n'
                    'tools.write_file("shop/cost.py", text.replace("- weight", "+ weight"))\n'
                    'print(tools.bash("python3 -m unittest"))',
                    "Ran 6 tests\nOK\n[Changed: shop/cost.py.]",
                ),
            ),
            "I corrected a sign in shop/cost.py, and the tests pass.",
        ),
    ),
    "Output:\n{output}\n\nThe task: {task}\n"
    "If this shows that it is done, answer in one sentence. If not, write the next block.",
    "It failed:\n{output}\n\nThe task: {task}\nWrite a different block.",
    "That block printed nothing and changed no file in this folder.\n\nThe task: {task}\n"
    "Write a different block, which prints what it does.",
)

TINY = Style(
    f"{_ONE_BLOCK} Use relative paths. To change a file, read it and write it back.",
    (
        _AVERAGE,
        Example(
            "The greeting in hello.py is misspelt as Helo. Correct it.",
            (
                Step(
                    'text = open("hello.py").read()\ntext = text.replace("Helo", "Hello")\n'
                    'open("hello.py", "w").write(text)\nprint(text)',
                    'print("Hello")',
                ),
            ),
            "I corrected hello.py.",
        ),
        _EMPTY_PAGES,
        Example(
            "Run build.py.",
            (
                Step(
                    'import subprocess\nprint(subprocess.getoutput("python3 build.py"))',
                    "built 2 pages",
                ),
            ),
            "It printed: built 2 pages.",
        ),
    ),
    "The code ran with no error, and printed:\n{output}\n\n"
    "Now tell me the result, in one sentence and with no code.",
    "The code failed:\n{output}\n\nThe last line says why. Write different code that avoids it.",
)
