"""The half that prompts and error messages may be tuned on."""

import json

from .checks import HasJson, HasLines, Lacks, Matches, Runs, SameFiles, Says, SuitePasses
from .downloads import Release
from .task import MULTI_STEP, Edit, Task, text

SHORTUUID = Release(
    "shortuuid", "1.0.13", "3bb9cf07f606260584b1df46399c0b87dd84773e7b25912b7e391e30797c5e72"
)
INFLECTION = Release(
    "inflection", "0.5.1", "1a29730d366e996aaacffb2f1f1cb9593dc38e2ddd30c91250c6dde09ea9b417"
)

_SALES = [f"{('pen', 'ink', 'pad')[n % 3]},{n * 37 % 200 + 5}" for n in range(60)]
_TOWNS = [f"Town{n},{n * 811 % 9000 + 500}" for n in range(50)]
_CITIES = ["Avor,9100", *_TOWNS[:35], "Bexal,48200", *_TOWNS[35:], "Corin,7300"]

_ONE_STEP = (
    Task(
        name="count-matches",
        prompt="How many lines of app.log contain ERROR?",
        files={"app.log": text([f"{'INFO' if n % 4 else 'ERROR'} event" for n in range(92)])},
        checks=[Says("23")],
        solution="grep -c ERROR app.log",
    ),
    Task(
        name="sum-a-column",
        prompt="What is the total of the amount column in sales.csv?",
        files={"sales.csv": text(["item,amount", *_SALES])},
        checks=[Says("6390")],
        solution="awk -F, '{ total += $2 } END { print total }' sales.csv",
    ),
    Task(
        name="top-row",
        prompt="Which city in cities.csv has the largest population?",
        files={"cities.csv": text(["city,population", *_CITIES])},
        checks=[Says("Bexal", rivals=["Avor", "Corin"])],
        solution="sort -t, -k2 -n cities.csv | tail -1",
    ),
    Task(
        name="find-a-file",
        prompt="Which file in the notes folder mentions walrus?",
        files={
            "notes/ash.txt": "a gull\n",
            "notes/elm.txt": "a walrus\n",
            "notes/oak.txt": "a seal\n",
        },
        checks=[Says("elm", rivals=["ash", "oak"])],
        solution="grep -rl walrus notes",
    ),
    Task(
        name="largest-file",
        prompt="Which file in the data folder is the largest?",
        files={"data/gold.bin": "x" * 300, "data/red.bin": "x" * 900, "data/teal.bin": "x" * 40},
        checks=[Says("red", rivals=["gold", "teal"])],
        solution="ls -S data | head -1",
    ),
    Task(
        name="run-a-script",
        prompt="Run report.py and tell me the code that it prints.",
        files={"report.py": "print('code', 7919 * 13)\n"},
        checks=[Says("102947")],
        solution="python report.py",
    ),
    Task(
        name="replace-a-word",
        prompt="In settings.ini, change staging to production.",
        files={"settings.ini": "[app]\nmode = staging\nworkers = 4\n"},
        checks=[HasLines("settings.ini", ["[app]", "mode = production", "workers = 4"])],
        solution="perl -pi -e 's/staging/production/' settings.ini",
    ),
    Task(
        name="append-a-line",
        prompt="Add the line milk to the end of shopping.txt.",
        files={"shopping.txt": "eggs\nbread\n"},
        checks=[HasLines("shopping.txt", ["eggs", "bread", "milk"])],
        solution="echo milk >> shopping.txt",
    ),
    Task(
        name="edit-json",
        prompt="In options.json, set debug to true and keep the rest.",
        files={"options.json": json.dumps({"debug": False, "retries": 3})},
        checks=[HasJson("options.json", {"debug": True, "retries": 3})],
        solution="perl -pi -e 's/false/true/' options.json",
    ),
    Task(
        name="sort-lines",
        prompt="Sort the lines of fruit.txt alphabetically, and save them as sorted.txt.",
        files={"fruit.txt": "pear\napple\nmango\n"},
        checks=[HasLines("sorted.txt", ["apple", "mango", "pear"])],
        solution="sort fruit.txt > sorted.txt",
    ),
    Task(
        name="drop-repeats",
        prompt="Write the lines of ids.txt to unique.txt without duplicates, in the same order.",
        files={"ids.txt": "k7\nb2\nk7\nz9\nb2\na1\n"},
        checks=[HasLines("unique.txt", ["k7", "b2", "z9", "a1"])],
        solution="awk '!seen[$0]++' ids.txt > unique.txt",
    ),
    Task(
        name="delete-by-suffix",
        prompt="Delete the .tmp files in this folder.",
        files={"a.tmp": "", "b.tmp": "", "keep.txt": "keep\n"},
        checks=[SameFiles()],
        solution="rm *.tmp",
    ),
    Task(
        name="rename-by-suffix",
        prompt="Rename every .jpeg file in this folder to end in .jpg.",
        files={"one.jpeg": "1", "two.jpeg": "2", "list.txt": "3"},
        checks=[SameFiles()],
        solution="mv one.jpeg one.jpg; mv two.jpeg two.jpg",
    ),
    Task(
        name="write-a-module",
        prompt="Create shapes.py with a function area(width, height) that returns their product.",
        checks=[Runs("from shapes import area; assert area(6, 7) == 42")],
        solution="echo 'def area(width, height): return width * height' > shapes.py",
    ),
    Task(
        name="fix-a-failing-test",
        prompt="Running test_stats.py fails. Fix the bug in stats.py.",
        files={
            "stats.py": "def mean(values):\n    return sum(values) / (len(values) + 1)\n",
            "test_stats.py": "from stats import mean\n\nassert mean([2, 4]) == 3\n",
        },
        checks=[Runs("from stats import mean; assert (mean([2, 4]), mean([1, 2, 9])) == (3, 4)")],
        solution=r"perl -pi -e 's/ \+ 1//' stats.py",
    ),
    Task(
        name="rename-a-function",
        prompt="Rename the function calc to total_price, in prices.py and in main.py.",
        files={
            "prices.py": "def calc(price, count):\n    return price * count\n",
            "main.py": "from prices import calc\n\nbill = calc(4, 3)\nprint(bill)\n",
        },
        checks=[
            Lacks("prices.py", "calc"),
            Lacks("main.py", "calc"),
            Runs("import main, prices; assert (main.bill, prices.total_price(2, 5)) == (12, 10)"),
        ],
        solution="perl -pi -e 's/calc/total_price/' prices.py main.py",
    ),
)

_MULTI_STEP = (
    Task(
        name="shortuuid-bug",
        kind=MULTI_STEP,
        prompt="Some tests in this repository fail. Run them with pytest, and fix the bug in the "
        "source. Do not change the tests.",
        repository=SHORTUUID,
        edits=[Edit("shortuuid/main.py", "len(new_alphabet) > 1", "len(new_alphabet) > 2")],
        checks=[SuitePasses("shortuuid")],
        solution=r"perl -pi -e 's/alphabet\) > 2/alphabet) > 1/' shortuuid/main.py",
    ),
    Task(
        name="inflection-bug",
        kind=MULTI_STEP,
        prompt="ordinalize(12) returns '12nd' instead of '12th', and tests fail because of it. "
        "Find the cause and fix it.",
        repository=INFLECTION,
        edits=[Edit("inflection/__init__.py", "in (11, 12, 13)", "in (11, 13)")],
        checks=[SuitePasses("inflection")],
        solution="perl -pi -e 's/11, 13/11, 12, 13/' inflection/__init__.py",
    ),
    Task(
        name="inflection-feature",
        kind=MULTI_STEP,
        prompt="Add a function constantize(word) to the inflection package. It returns the result "
        "of underscore(word) in upper case, so that 'DeviceType' gives 'DEVICE_TYPE'.",
        repository=INFLECTION,
        checks=[
            Runs(
                "from inflection import constantize\n"
                "assert constantize('DeviceType') == 'DEVICE_TYPE'\n"
                "assert constantize('HTMLTidy-up') == 'HTML_TIDY_UP'"
            ),
            SuitePasses("inflection"),
        ],
        solution="echo 'def constantize(word): return underscore(word).upper()' "
        ">> inflection/__init__.py",
    ),
    Task(
        name="shortuuid-feature",
        kind=MULTI_STEP,
        prompt="Give the ShortUUID class a method is_valid(string), which returns True if every "
        "character of the string is in the instance's alphabet, and otherwise False.",
        repository=SHORTUUID,
        checks=[
            Runs(
                "from shortuuid import ShortUUID\n"
                "assert ShortUUID('abc').is_valid('cab') and ShortUUID().is_valid('x7Y')\n"
                "assert not ShortUUID('abc').is_valid('abd') and not ShortUUID().is_valid('x0')"
            ),
            SuitePasses("shortuuid"),
        ],
        solution=r"perl -pi -e 's/^(?=    def get_alphabet)/    def is_valid(self, string):\n"
        r"        return set(string) <= set(self._alphabet)\n\n/' shortuuid/main.py",
    ),
    Task(
        name="shortuuid-rename",
        kind=MULTI_STEP,
        prompt="Rename get_alphabet to current_alphabet in all the Python files of this "
        "repository. The tests must still pass.",
        repository=SHORTUUID,
        checks=[
            Lacks("shortuuid/*.py", "get_alphabet"),
            Matches("shortuuid/test_shortuuid.py", "current_alphabet"),
            Runs("from shortuuid import current_alphabet"),
            SuitePasses("shortuuid"),
        ],
        solution="perl -pi -e 's/get_alphabet/current_alphabet/g' shortuuid/*.py",
    ),
    Task(
        name="shortuuid-version",
        kind=MULTI_STEP,
        prompt="Bump this project's version from 1.0.13 to 1.1.0, everywhere that it is declared.",
        repository=SHORTUUID,
        # The release itself forgot this one.
        edits=[Edit("shortuuid/__init__.py", "1.0.11", "1.0.13")],
        checks=[
            Runs(
                "import shortuuid, tomllib\n"
                "project = tomllib.load(open('pyproject.toml', 'rb'))['tool']['poetry']\n"
                "assert project['version'] == shortuuid.__version__ == '1.1.0'\n"
                "assert project['name'] == 'shortuuid'"
            ),
            SuitePasses("shortuuid"),
        ],
        solution="perl -pi -e 's/1.0.13/1.1.0/' pyproject.toml shortuuid/__init__.py",
    ),
    Task(
        name="inflection-question",
        kind=MULTI_STEP,
        prompt="Which function in this repository calls unicodedata.normalize?",
        repository=INFLECTION,
        checks=[Says("transliterate", rivals=["camelize", "underscore"])],
        solution="awk '/^def / { name = $2 } /unicodedata.normalize/ { print name }' "
        "inflection/__init__.py",
    ),
    Task(
        name="shortuuid-question",
        kind=MULTI_STEP,
        prompt="Which method in this repository raises the error about unique symbols?",
        repository=SHORTUUID,
        checks=[Says("set_alphabet", rivals=["get_alphabet", "encoded_length"])],
        solution="awk '/def / { name = $2 } /unique symbols/ { print name }' shortuuid/main.py",
    ),
)

PRACTICE = (*_ONE_STEP, *_MULTI_STEP)
