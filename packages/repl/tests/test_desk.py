import subprocess

from generalist.conformance import Call, Reply


def running(code):
    return Reply(calls=[Call("python", {"code": code})])


def test_the_list_is_printed_once_to_a_pipe_and_stands_after_a_restart(
    server, command, launch, tmp_path
):
    server.play(running("for n in range(3): tools.todo(add=f'Step {n}', doing=1)"), "Planned.")
    piped = subprocess.run(
        [*command, "--policy=yolo"], input=b"plan\n", capture_output=True, cwd=tmp_path
    )
    assert piped.stdout.count(b"To do") == 1
    assert "To do 0/3\n▸ Step 0\n○ Step 1\n○ Step 2" in piped.stdout.decode()
    launch().see("To do 0/3  ▸ Step 0")


def test_a_question_taller_than_the_screen_is_printed_whole(server, launch):
    question = "'\\n'.join(f'Point {n}.' for n in range(60))"
    server.play(running(f"print(tools.ask_user({question}, ['red', 'blue']))"), "Thanks.")
    terminal = launch("--policy=yolo", "ask")
    terminal.see("Point 0.\nPoint 1.\n", "Point 59.", "2. blue")
    terminal.type("2\r")
    terminal.see("Thanks.")
    assert server.requests[-1].printed.strip() == "blue"
