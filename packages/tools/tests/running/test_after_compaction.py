async def test_variables_are_named_with_their_types(make_any_python):
    python = make_any_python()
    await python.text("import json\nrows = [1]\ndef total(): pass\n5")
    expected = "newest first: total: function, rows: list, json: module"
    said = await python.kernel.after_compaction()
    assert said.endswith(expected) if python.persistent else not said
    assert await python.text("'rows' in dir()") == f"{python.persistent}\n"


async def test_many_variables_are_cut_and_lost_ones_are_not_named(make_any_python):
    python = make_any_python()
    await python.text("globals().update({f'v{n}' + 'x' * 99: n for n in range(20_000)})")
    said = await python.kernel.after_compaction()
    assert len(said) < 3_000
    assert ("v19999" in said and "dir() lists" in said) is python.persistent
    await python("import os; os._exit(1)")
    assert await python.kernel.after_compaction() in ("", "Python has no variables now.")


async def test_only_running_processes_are_named(make_any_python):
    python = make_any_python()
    assert await python.processes.after_compaction() == ""
    await python.text("tools.process_stop(tools.process_start('cat')); tools.process_start('tee')")
    assert (await python.processes.after_compaction()).splitlines()[1:] == ["2: tee"]
