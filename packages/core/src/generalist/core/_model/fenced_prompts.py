"""What a model with no native calls is told. `nox -s bench -- tasks` measures a change."""

# Told only in words, a small model describes its script and never writes the block.
HOW_TO_CALL = """\
To do or find out anything on this computer, reply with one Python code block. It will be run, and \
you will see what it prints.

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
Once the output shows that the task is done, answer briefly with no code."""
TINY_RULE = """\
To do or find out anything on this computer, reply with one Python code block. It will be run, and \
you will see what it prints. Use relative paths. To change a file, read it and write it back."""
# The smallest models follow earlier turns far better than any description of them.
TINY_EXAMPLES = (
    (
        "What is the average of the age column in pets.csv?",
        'import csv\nrows = list(csv.DictReader(open("pets.csv")))\n'
        'print(sum(float(row["age"]) for row in rows) / len(rows))',
        "4.5",
        "The average age is 4.5.",
    ),
    (
        "The greeting in hello.py is misspelt as Helo. Correct it.",
        'text = open("hello.py").read()\ntext = text.replace("Helo", "Hello")\n'
        'open("hello.py", "w").write(text)\nprint(text)',
        'print("Hello")',
        "I corrected hello.py.",
    ),
    (
        "Which pages in the docs folder are empty?",
        'import glob\nfor path in glob.glob("docs/*"):\n'
        '    if open(path).read() == "":\n        print(path)',
        "docs/faq.md",
        "Only docs/faq.md is empty.",
    ),
    (
        "Run build.py.",
        'import subprocess\nprint(subprocess.getoutput("python3 build.py"))',
        "built 2 pages",
        "It printed: built 2 pages.",
    ),
)
WHAT_NEXT = """\
The code ran with no error, and printed:
{output}

Now tell me the result, in one sentence and with no code."""
WHAT_FAILED = """\
The code failed:
{output}

The last line says why. Write different code that avoids it."""
