async def test_inputs_last_until_their_conversation_is_deleted(archive, keep, talk, folder):
    name = await keep(talk())
    for text, owner in [
        ("a\nb", "x"),
        ("a\nb", "x"),
        ("secret", name),
        (" ", "x"),
        ("\udc80", "x"),
    ]:
        archive.remember_input(text, owner)
    assert await archive.inputs() == ["a\nb", "secret", "\udc80"]
    await archive.delete(name)
    assert await archive.inputs() == ["a\nb", "\udc80"]
    assert b"secret" not in (folder / "inputs.log").read_bytes()


async def test_the_file_is_bounded(archive, folder):
    for number in range(1500):
        archive.remember_input(f"{number} " + "x" * 3000, "x")
    archive.remember_input("x" * 200_000, "x")
    assert (await archive.inputs())[-1].startswith("1499 ")
    assert (folder / "inputs.log").stat().st_size < 2_100_000


async def test_a_torn_line_costs_only_itself(archive, folder):
    archive.remember_input("one", "x")
    await archive.inputs()
    with (folder / "inputs.log").open("ab") as file:
        file.write(b'{"conversation":"x","te')
    archive.remember_input("two", "x")
    assert await archive.inputs() == ["one", "two"]


async def test_a_newer_file_is_left_alone(archive, folder, warned):
    folder.mkdir(parents=True)
    newer = '{"format":"generalist-inputs","version":2}\n'
    (folder / "inputs.log").write_text(newer)
    archive.remember_input("one", "x")
    assert await archive.inputs() == []
    assert (folder / "inputs.log").read_text() == newer
    [warning] = warned
    assert "newer version" in warning


async def test_two_processes_lose_nothing(archive, spawn):
    code = "for n in range(300): archive.remember_input(f'{os.getpid()} {n}', 'x')"
    assert [process.wait() for process in (spawn(code), spawn(code))] == [0, 0]
    assert len(set(await archive.inputs())) == 600
