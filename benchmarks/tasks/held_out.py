"""The half that is reported. Nothing may be tuned on it."""

import json

from .task import Task, has_only, holds, passes, says

HELD_OUT = (
    Task(
        "count matches",
        "How many lines of app.log contain ERROR?",
        {"app.log": "".join(f"{'INFO' if n % 4 else 'ERROR'} event\n" for n in range(92))},
        says("23"),
    ),
    Task(
        "top row",
        "Which city in cities.csv has the largest population?",
        {"cities.csv": "city,population\nAvor,9100\nBexal,48200\nCorin,7300\n"},
        says("Bexal"),
    ),
    Task(
        "read a version",
        "What version does package.json give?",
        {"package.json": json.dumps({"name": "demo", "version": "4.17.2"})},
        says("4.17.2"),
    ),
    Task(
        "largest file",
        "Which file in the data folder is the largest?",
        {"data/red.bin": "x" * 40, "data/teal.bin": "x" * 900, "data/gold.bin": "x" * 300},
        says("teal"),
    ),
    Task(
        "append a line",
        "Add the line milk to the end of shopping.txt.",
        {"shopping.txt": "eggs\nbread\n"},
        holds("shopping.txt", "eggs", "bread", "milk"),
    ),
    Task(
        "edit JSON",
        "In options.json, set debug to true and keep the rest.",
        {"options.json": json.dumps({"debug": False, "retries": 3})},
        lambda folder, answer: (
            json.loads((folder / "options.json").read_text()) == {"debug": True, "retries": 3}
        ),
    ),
    Task(
        "drop repeats",
        "Write the lines of ids.txt to unique.txt without duplicates, in the same order.",
        {"ids.txt": "k7\nb2\nk7\nz9\nb2\na1\n"},
        holds("unique.txt", "k7", "b2", "z9", "a1"),
    ),
    Task(
        "rename by suffix",
        "Rename every .jpeg file in this folder to end in .jpg.",
        {"one.jpeg": "1", "two.jpeg": "2", "list.txt": "3"},
        has_only("one.jpg", "two.jpg", "list.txt"),
    ),
    Task(
        "write a module",
        "Create shapes.py with a function area(width, height) that returns their product.",
        {},
        passes("from shapes import area; assert area(6, 7) == 42"),
    ),
    Task(
        "fix a failing test",
        "Running test_stats.py fails. Fix the bug in stats.py.",
        {
            "stats.py": "def mean(values):\n    return sum(values) / (len(values) + 1)\n",
            "test_stats.py": "from stats import mean\n\nassert mean([2, 4]) == 3\n",
        },
        passes("from stats import mean; assert (mean([2, 4]), mean([1, 2, 9])) == (3, 4)"),
    ),
)
