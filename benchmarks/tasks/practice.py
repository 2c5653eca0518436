"""The half that prompts and error messages may be tuned on."""

import json

from .task import Task, has_only, holds, passes, says

PRACTICE = (
    Task(
        "count lines",
        "How many lines are in server.log?",
        {"server.log": "".join(f"request {n}\n" for n in range(137))},
        says("137"),
    ),
    Task(
        "sum a column",
        "What is the total of the amount column in sales.csv?",
        {"sales.csv": "item,amount\npen,120\nink,345\npad,78\n"},
        says("543"),
    ),
    Task(
        "read a setting",
        "Which port is set in config.json?",
        {"config.json": json.dumps({"host": "db", "port": 6143})},
        says("6143"),
    ),
    Task(
        "find a file",
        "Which file in the notes folder mentions walrus?",
        {"notes/oak.txt": "a seal\n", "notes/elm.txt": "a walrus\n", "notes/ash.txt": "a gull\n"},
        says("elm"),
    ),
    Task(
        "write a file",
        "Create numbers.txt with the numbers 1 to 5, one on each line.",
        {},
        holds("numbers.txt", "1", "2", "3", "4", "5"),
    ),
    Task(
        "replace a word",
        "In settings.ini, change staging to production.",
        {"settings.ini": "[app]\nmode = staging\nworkers = 4\n"},
        holds("settings.ini", "[app]", "mode = production", "workers = 4"),
    ),
    Task(
        "sort lines",
        "Sort the lines of fruit.txt alphabetically, and save them as sorted.txt.",
        {"fruit.txt": "pear\napple\nmango\n"},
        holds("sorted.txt", "apple", "mango", "pear"),
    ),
    Task(
        "delete by suffix",
        "Delete the .tmp files in this folder.",
        {"a.tmp": "", "b.tmp": "", "keep.txt": "keep\n"},
        has_only("keep.txt"),
    ),
    Task(
        "fix a bug",
        "The function add in calc.py subtracts. Fix the file.",
        {"calc.py": "def add(a, b):\n    return a - b\n\n\ndef neg(a):\n    return -a\n"},
        passes("from calc import *; assert (add(2, 3), neg(1)) == (5, -1)"),
    ),
    Task(
        "run a script",
        "Run report.py and tell me the code that it prints.",
        {"report.py": "print('code', 7919 * 13)\n"},
        says("102947"),
    ),
)
