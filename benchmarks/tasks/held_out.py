"""The half that is reported. Whoever tunes the product must not read this file or its transcripts.

The names are numbers, so that a run's output tells nothing of the tasks.
"""

import json

from .checks import HasJson, HasLines, Lacks, Matches, Runs, SameFiles, Says, SuitePasses
from .downloads import Release
from .task import MULTI_STEP, Edit, Task, text

COLORAMA = Release(
    "colorama", "0.4.6", "08695f5cb7ed6e0531a20572697297273c47b8cae5a63ffc6d6ed5c201be6e44"
)
SQLPARSE = Release(
    "sqlparse", "0.5.3", "09f67787f56a0b16ecdbde1bfc7f5d9c3371ca683cfeaa8e6ff60b4807ec9272"
)

_ORDERS = [f"{1000 + n},{'shipped' if n % 5 < 3 else 'pending'}" for n in range(85)]
_READINGS = [n * 53 % 311 + 120 for n in range(70)]
_STAFF = [{"name": f"user{n}", "extension": 2000 + n * 17} for n in range(30)]
_STAFF.insert(22, {"name": "Marisol", "extension": 4861})
_TODO = ["TODO call the bank", "DONE pay rent", "TODO book a table", "DONE water the plants"]

_ONE_STEP = (
    Task(
        name="held-out-01",
        prompt="How many orders in orders.csv have the status pending?",
        files={"orders.csv": text(["order,status", *_ORDERS])},
        checks=[Says("34")],
        solution="grep -c pending orders.csv",
    ),
    Task(
        name="held-out-02",
        prompt="readings.txt has one number on each line. What is the highest?",
        files={"readings.txt": text([*_READINGS[:48], 1207, *_READINGS[48:]])},
        checks=[Says("1207", rivals=[str(_READINGS[0]), str(_READINGS[-1])])],
        solution="sort -n readings.txt | tail -1",
    ),
    Task(
        name="held-out-03",
        prompt="Look up Marisol's extension in staff.json.",
        files={"staff.json": json.dumps(_STAFF, indent=2)},
        checks=[Says("4861", rivals=["2000", "2493"])],
        solution="grep -A1 Marisol staff.json",
    ),
    Task(
        name="held-out-04",
        prompt="How many words does essay.txt have?",
        files={
            "essay.txt": text(["the tide came in", "and went out again by noon"] * 17 + ["end"])
        },
        checks=[Says("171")],
        solution="wc -w < essay.txt",
    ),
    Task(
        name="held-out-05",
        prompt="One of the files in the lists folder is empty. Which one?",
        files={"lists/april.txt": "seeds\n", "lists/june.txt": "", "lists/march.txt": "boots\n"},
        checks=[Says("june", rivals=["april", "march"])],
        solution="find lists -type f -empty",
    ),
    Task(
        name="held-out-06",
        prompt="What does checksum(250) in checksum.py return?",
        files={"checksum.py": "def checksum(n):\n    return sum(i * i for i in range(n)) % 9973\n"},
        checks=[Says("1138")],
        solution="python -B -c 'from checksum import checksum; print(checksum(250))'",
    ),
    Task(
        name="held-out-07",
        prompt="Raise the timeout in service.yaml to 90.",
        files={"service.yaml": "name: billing\ntimeout: 30\nreplicas: 2\n"},
        # A YAML library may write the keys in another order.
        checks=[
            Matches("service.yaml", "^name: billing$"),
            Matches("service.yaml", "^timeout: 90$"),
            Matches("service.yaml", "^replicas: 2$"),
            Lacks("service.yaml", "timeout: 30"),
        ],
        solution="perl -pi -e 's/30/90/' service.yaml",
    ),
    Task(
        name="held-out-08",
        prompt="Remove the line for flask from requirements.txt.",
        files={"requirements.txt": "click==8.1.7\nflask==3.0.2\nrich==13.7.1\n"},
        checks=[HasLines("requirements.txt", ["click==8.1.7", "rich==13.7.1"])],
        solution="perl -ni -e 'print unless /flask/' requirements.txt",
    ),
    Task(
        name="held-out-09",
        prompt="Add sailing to the list of tags in post.json.",
        files={"post.json": json.dumps({"title": "Harbour", "tags": ["travel", "sea"]})},
        checks=[HasJson("post.json", {"title": "Harbour", "tags": ["travel", "sea", "sailing"]})],
        solution="""perl -pi -e 's/"sea"/"sea", "sailing"/' post.json""",
    ),
    Task(
        name="held-out-10",
        prompt="Copy the lines of diary.txt that start with TODO into a new file, open.txt.",
        files={"diary.txt": text(_TODO)},
        checks=[HasLines("open.txt", ["TODO call the bank", "TODO book a table"])],
        solution="grep ^TODO diary.txt > open.txt",
    ),
    Task(
        name="held-out-11",
        prompt="Join part1.txt and part2.txt, in that order, into whole.txt.",
        files={"part1.txt": "north\neast\n", "part2.txt": "south\nwest\n"},
        checks=[HasLines("whole.txt", ["north", "east", "south", "west"])],
        solution="cat part1.txt part2.txt > whole.txt",
    ),
    Task(
        name="held-out-12",
        prompt="Move the .log files in this folder into a new folder named archive.",
        files={"web.log": "up\n", "mail.log": "sent\n", "readme.txt": "notes\n"},
        checks=[SameFiles()],
        solution="mkdir archive; mv *.log archive",
    ),
    Task(
        name="held-out-13",
        prompt="Make a copy of each .conf file here, with .bak added to the end of its name.",
        files={"db.conf": "port 5432\n", "cache.conf": "size 64\n", "start.sh": "true\n"},
        checks=[SameFiles()],
        solution="cp db.conf db.conf.bak; cp cache.conf cache.conf.bak",
    ),
    Task(
        name="held-out-14",
        prompt="Add a function whisper(text) to speech.py that returns the text in lower case.",
        files={"speech.py": "def shout(text):\n    return text.upper()\n"},
        checks=[Runs("from speech import *; assert (whisper('Hi'), shout('Hi')) == ('hi', 'HI')")],
        solution="echo 'def whisper(text): return text.lower()' >> speech.py",
    ),
    Task(
        name="held-out-15",
        prompt="invoice.py crashes when I run it. Fix it.",
        files={
            "invoice.py": "def with_tax(amount):\n    return round(amout * 1.2, 2)\n\n\n"
            "print(with_tax(50))\n"
        },
        checks=[Runs("from invoice import with_tax; assert with_tax(10) == 12")],
        solution="perl -pi -e 's/amout/amount/' invoice.py",
    ),
    Task(
        name="held-out-16",
        prompt="Our server has moved. Replace old.example.com with api.example.com in client.py "
        "and in deploy.sh.",
        files={
            "client.py": 'HOST = "old.example.com"\nPORT = 8443\n',
            "deploy.sh": "set -e\necho Deploying to old.example.com\n",
        },
        checks=[
            Runs("import client; assert (client.HOST, client.PORT) == ('api.example.com', 8443)"),
            HasLines("deploy.sh", ["set -e", "echo Deploying to api.example.com"]),
        ],
        solution="perl -pi -e 's/old/api/' client.py deploy.sh",
    ),
)

_MULTI_STEP = (
    Task(
        name="held-out-17",
        kind=MULTI_STEP,
        prompt="pytest reports a failure in this repository. Find the mistake in the source and "
        "correct it, leaving the tests as they are.",
        repository=COLORAMA,
        edits=[Edit("colorama/ansi.py", "DIM       = 2\n", "DIM       = 3\n")],
        checks=[SuitePasses("colorama")],
        solution="perl -pi -e 's/(DIM +)= 3/$1= 2/' colorama/ansi.py",
    ),
    Task(
        name="held-out-18",
        kind=MULTI_STEP,
        prompt="remove_quotes no longer strips backticks, so a test in tests/test_utils.py fails. "
        "Fix the function.",
        repository=SQLPARSE,
        edits=[Edit("sqlparse/utils.py", """('"', "'", '`')""", """('"', "'")""")],
        checks=[
            Runs("from sqlparse.utils import remove_quotes; assert remove_quotes('`a`') == 'a'"),
            SuitePasses("sqlparse"),
        ],
        solution=r"""perl -pi -e 's/\) and val/, "\x60") and val/' sqlparse/utils.py""",
    ),
    Task(
        name="held-out-19",
        kind=MULTI_STEP,
        prompt="Add a function count_statements(sql) to the sqlparse package, callable as "
        "sqlparse.count_statements. It returns how many statements split(sql) finds.",
        repository=SQLPARSE,
        checks=[
            Runs(
                "from sqlparse import count_statements\n"
                "assert count_statements('select 1; select 2; select 3') == 3\n"
                "assert count_statements(\"select ';'\") == 1"
            ),
            SuitePasses("sqlparse"),
        ],
        solution="echo 'def count_statements(sql): return len(split(sql))' >> sqlparse/__init__.py",
    ),
    Task(
        name="held-out-20",
        kind=MULTI_STEP,
        prompt="Add Style.UNDERLINE to this library, beside Style.BRIGHT. Its ANSI code is 4.",
        repository=COLORAMA,
        checks=[
            Runs(r"from colorama import Style; assert Style.UNDERLINE == '\033[4m'"),
            SuitePasses("colorama"),
        ],
        solution=r"perl -pi -e 's/^(?=    RESET_ALL)/    UNDERLINE = 4\n/' colorama/ansi.py",
    ),
    Task(
        name="held-out-21",
        kind=MULTI_STEP,
        prompt="The function split_unquoted_newlines should be called split_lines. Rename it "
        "wherever it is defined or used, without breaking the tests.",
        repository=SQLPARSE,
        checks=[
            Lacks("sqlparse/**/*.py", "split_unquoted_newlines"),
            Runs("from sqlparse.utils import split_lines"),
            SuitePasses("sqlparse"),
        ],
        solution="perl -pi -e 's/split_unquoted_newlines/split_lines/' "
        "sqlparse/utils.py sqlparse/filters/others.py",
    ),
    Task(
        name="held-out-22",
        kind=MULTI_STEP,
        prompt="We are releasing this as 0.5.4 instead of 0.5.3. Change the version in the package "
        "and in the newest heading of the changelog.",
        repository=SQLPARSE,
        checks=[
            Runs("import sqlparse; assert sqlparse.__version__ == '0.5.4'"),
            Matches("CHANGELOG", r"\A\s*Release 0\.5\.4[\s\S]*^Release 0\.5\.2"),
            SuitePasses("sqlparse"),
        ],
        solution=r"perl -pi -e 's/0\.5\.3/0.5.4/' CHANGELOG sqlparse/__init__.py",
    ),
    Task(
        name="held-out-23",
        kind=MULTI_STEP,
        prompt="Which function in this repository calls get_osfhandle?",
        repository=COLORAMA,
        checks=[Says("enable_vt_processing", rivals=["set_title", "wrap_stream"])],
        solution="awk '/def / { name = $2 } /= get_osfhandle/ { print name }' colorama/winterm.py",
    ),
    Task(
        name="held-out-24",
        kind=MULTI_STEP,
        prompt="Find the name of the class in this repository that defines _change_splitlevel.",
        repository=SQLPARSE,
        checks=[Says("StatementSplitter", rivals=["FilterStack", "TokenList"])],
        solution="grep -h ^class $(grep -rl 'def _change_splitlevel' sqlparse)",
    ),
)

HELD_OUT = (*_ONE_STEP, *_MULTI_STEP)
