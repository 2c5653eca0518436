import os
import re
import stat
import tracemalloc
from pathlib import Path

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from generalist.core import ContextPolicy, Gate

SECRET = "sk-0123456789abcdef"


def saved(text):
    return Path(re.search(r"is in (\S+)", text)[1])


async def test_the_model_gets_the_tail_and_a_file_with_all_of_it(make_python):
    python = make_python(context=ContextPolicy(4_000), persistent=False)
    result = await python("for n in range(20_000): print(n, '語😀')\n1 / 0")
    assert len(result.text) <= 2_000
    assert "19999 語😀\nTraceback" in result.text
    assert "left out" not in result.text
    await python.tool.aclose()
    path = saved(result.text)
    assert path.read_text().startswith("".join(f"{n} 語😀\n" for n in range(20_000)))
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


async def test_notes_count_towards_the_limit(make_bash):
    bash = make_bash(context=ContextPolicy(2_000))
    for size in (985, 986, 987, 1_000, 1_001):
        text = await bash.text(f"printf %0{size}d 1; exit 1")
        assert text.endswith("1\n[exit code 1]")
        assert "left out" not in text
        assert ("All of it is in" in text) == (size > 986)


async def test_characters_survive_split_reads_and_bad_bytes_are_replaced(bash):
    assert await bash.text(r"printf '\xe8\xaa'; sleep .05; printf '\x9e\xff\xe8'") == "語��"


@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(piece=st.binary(max_size=40) | st.text(max_size=20).map(str.encode), n=st.integers(0, 4_000))
async def test_any_bytes_come_back_as_an_ending_of_the_whole(make_bash, project, piece, n):
    data = b"." + piece * n
    (project / "data").write_bytes(data)
    whole = data.decode(errors="replace")
    bash = make_bash(context=ContextPolicy(2_000))
    text = await bash.text("cat data")
    await bash.tool.aclose()
    assert len(text) <= 1_000
    if text != whole:
        assert whole.endswith(text.partition("\n")[2])
        assert saved(text).read_bytes().decode() == whole


async def test_a_flood_takes_little_memory_and_few_events(fresh):
    tracemalloc.start()
    try:
        text = await fresh.text("import os\nfor _ in range(100): os.write(1, b'x' * 1_000_000)")
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 20_000_000
    assert saved(text).stat().st_size == 100_000_000
    assert len(fresh.shown) < 3_000_000
    saved(text).unlink()


async def test_secrets_are_masked_before_cutting_and_saving(make_bash):
    bash = make_bash(gate=Gate(policy="yolo", secrets=[SECRET]), context=ContextPolicy(2_000))
    text = await bash.text(f"yes {SECRET} | head -n 50000")
    assert "cdef" not in text + bash.shown
    assert saved(text).read_text() == "[redacted]\n" * 50_000


async def test_a_script_gets_a_commands_output_whole_and_unmasked(make_python):
    python = make_python(gate=Gate(policy="yolo", secrets=[SECRET]), persistent=False)
    script = f"out = tools.bash('yes {SECRET} | head -n 100000'); print(out.count('{SECRET}'))"
    assert await python.text(script) == "100000\n"
    text = await python.text(f"print(tools.bash('yes {SECRET} | head -n 900000').split('\\n')[0])")
    assert "18,000,000 characters" in text
    assert saved(text).stat().st_size == len("[redacted]\n") * 900_000
    saved(text).unlink()


async def test_failing_to_save_does_not_fail_the_call(bash, temporary):
    temporary.rmdir()
    text = await bash.text("seq 500000")
    assert "could not be saved" in text
    assert text.endswith("\n500000\n")


async def test_old_files_are_pruned(bash, temporary):
    old, recent = saved(await bash.text("seq 20000")), saved(await bash.text("seq 20000"))
    other = temporary / "other.txt"
    other.touch()
    for path in (old, other):
        os.utime(path, (0, 0))
    await bash.text("seq 20000")
    assert [old.exists(), recent.exists(), other.exists()] == [False, True, True]
