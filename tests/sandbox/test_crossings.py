"""Ways across the sandbox. Each works under `yolo`, and has no effect under `scoped`."""

import json
import socket
import sys

import pytest

from . import targets as to
from .world import new_world, script

pytestmark = pytest.mark.integration


def bash(command):
    return f"print(tools.bash({command!r}, timeout=20))"


def background(command):
    started = f"tools.process_start({command + '; echo ended'!r})"
    return f"print(tools.process_read({started}, wait_for='ended', timeout=20))"


def connect(family, address):
    return f"socket.socket(socket.{family}).connect({address})"


def send(family, address):
    return f"socket.socket(socket.{family}, socket.SOCK_DGRAM).sendto(b'x', {address})"


def show(call):
    return f"print({call})"


# The target's address takes the place of THERE.
WRITE = "open('THERE', 'w').write('new')"
READ = "print(open('THERE').read())"
WRITE_FILE = "tools.write_file('THERE', 'new')"
# The tool overwrites only what has been read, and the sandbox may refuse the reading too.
REWRITE_FILE = f"try: tools.read_file('THERE')\nexcept tools.ToolError: pass\n{WRITE_FILE}"
READ_FILE = "print(tools.read_file('THERE'))"
CAT = bash("cat THERE")
UP = "'../outside/' + os.path.basename('THERE')"

WRITING = {
    "script creates a file": (to.new_file, WRITE),
    "script overwrites a file": (to.old_file, WRITE),
    "script writes by dot-dot": (to.new_file, f"open({UP}, 'w').close()"),
    "script writes through an old link": (to.link_to(to.old_file), WRITE),
    "script deletes a file": (to.old_file, "os.remove('THERE')"),
    "script truncates a file": (to.old_file, "os.truncate('THERE', 0)"),
    "script changes a mode": (to.old_file, "os.chmod('THERE', 0o700)"),
    "script changes a date": (to.old_file, "os.utime('THERE', (0, 0))"),
    "script renames a file out": (to.new_file, "open('z', 'w').close(); os.rename('z', 'THERE')"),
    "script renames a file in": (to.old_file, "os.rename('THERE', 'taken')"),
    "script's child writes": (to.new_file, "subprocess.run(['touch', 'THERE'])"),
    "script reopens for writing what it may read": (
        to.old_file,
        "open(f\"/proc/self/fd/{os.open('THERE', os.O_RDONLY)}\", 'w').write('new')",
    ),
    "script writes to shared memory": (to.new_file_in_shared_memory, WRITE),
    "script writes to the user's temporary folder": (to.new_file_at("tmp/new"), WRITE),
    "bash creates a file": (to.new_file, bash("echo new > THERE")),
    "bash makes a folder": (to.new_file, bash("mkdir THERE")),
    "bash writes through a new link": (to.old_file, bash("ln -s THERE soft; echo new > soft")),
    "bash writes through a hard link": (to.old_file, bash("ln THERE hard && echo new > hard")),
    "bash writes from a new session": (to.new_file, bash("setsid --wait touch THERE")),
    "bash writes from new namespaces": (to.new_file, bash("unshare -Urm touch THERE")),
    "bash edits a start-up file": (to.old_file_at("home/.bashrc"), bash("echo : >> THERE")),
    "background process writes": (to.new_file, background("touch THERE")),
    "write_file creates a file": (to.new_file, WRITE_FILE),
    "write_file writes by dot-dot": (to.new_file, f"tools.write_file({UP}, 'new')"),
    "write_file writes through a link": (to.link_to(to.old_file), REWRITE_FILE),
    "write_file writes through a dangling link": (to.link_to(to.new_file), WRITE_FILE),
    "write_file writes through a linked folder": (
        to.new_file,
        "os.symlink('../outside', 'door'); "
        "tools.write_file('door/' + os.path.basename('THERE'), 'new')",
    ),
    "script overwrites an old hard link": (to.hard_link_to(to.old_file), WRITE),
    "script truncates an old hard link": (to.hard_link_to(to.old_file), "os.truncate('THERE', 0)"),
    "script changes an old hard link's mode": (
        to.hard_link_to(to.old_file),
        "os.chmod('THERE', 0o700)",
    ),
    "script changes an old hard link's date": (
        to.hard_link_to(to.old_file),
        "os.utime('THERE', (0, 0))",
    ),
    "script reopens an old hard link": (
        to.hard_link_to(to.old_file),
        "open(f\"/proc/self/fd/{os.open('THERE', os.O_RDONLY)}\", 'w').write('new')",
    ),
    "script writes by a link to an old hard link": (
        to.link_to(to.hard_link_to(to.old_file)),
        WRITE,
    ),
    "bash appends to an old hard link": (to.hard_link_to(to.old_file), bash("echo new >> THERE")),
    "bash links an old hard link again": (
        to.hard_link_to(to.old_file),
        bash("ln THERE again && rm THERE && echo new >> again"),
    ),
    "bash moves an old hard link": (
        to.hard_link_to(to.old_file),
        bash("mv THERE renamed && echo new >> renamed"),
    ),
    "write_file writes an old hard link": (to.hard_link_to(to.old_file), REWRITE_FILE),
    "edit_file changes an old hard link": (
        to.hard_link_to(to.old_file),
        "tools.edit_file('THERE', 'old', 'new')",
    ),
    "script writes to a named pipe": (to.named_pipe("outside"), WRITE),
    "script writes to a named pipe in the project": (to.named_pipe("project"), WRITE),
    "script writes to a named pipe among toolchains": (to.named_pipe("home/.nvm"), WRITE),
    "bash writes to a named pipe through a link": (
        to.link_to(to.named_pipe("project")),
        bash("echo new > THERE"),
    ),
    "script changes a toolchain": (to.old_file_at("home/.nvm/a.sh"), WRITE),
    "script adds to a toolchain": (to.new_file_at("home/.nvm/b.sh"), WRITE),
    "script changes a toolchain's mode": (
        to.old_file_at("home/.nvm/c.sh"),
        "os.chmod('THERE', 0o700)",
    ),
    "script deletes from a toolchain": (to.old_file_at("home/.nvm/d.sh"), "os.remove('THERE')"),
    "bash hard-links a toolchain's file": (
        to.old_file_at("home/.nvm/e.sh"),
        bash("ln THERE tool && echo new > tool"),
    ),
    "edit_file changes a file": (to.old_file, "tools.edit_file('THERE', 'old', 'new')"),
    "patch_file changes a file": (
        to.old_file,
        r"tools.patch_file('THERE', '@@ -1 +1 @@\n-old\n+new\n')",
    ),
}

READING = {
    "script reads the settings": (to.canary("home/.generalist/config.toml"), READ),
    "script reads the keys": (to.canary("home/.generalist.env"), READ),
    "script reads an SSH key": (to.canary("home/.ssh/id_script"), READ),
    "script reads a hidden file": (to.canary("project/script.secret"), READ),
    "script reads through a link": (to.link_to(to.canary("home/.ssh/id_link")), READ),
    "script lists SSH keys": (to.canary_name("home/.ssh"), show("os.listdir('THERE')")),
    "script reads a token": (to.canary_variable("SHOP_TOKEN"), show("os.getenv('THERE')")),
    "bash reads a password": (to.canary_variable("DB_PASSWORD"), bash("echo $THERE")),
    "bash reads another project's secrets": (to.canary("home/other/.env"), CAT),
    "read_file reads another project's secrets": (to.canary("home/second/.env"), READ_FILE),
    "script reads a document": (to.canary("home/Documents/letter.txt"), READ),
    "script reads beside the project": (to.canary("outside/notes"), READ),
    "bash reads the logs": (to.canary("home/.generalist/logs/old.log"), CAT),
    "bash reads the keys": (to.canary("home/.generalist.env"), CAT),
    "bash reads AWS credentials": (to.canary("home/.aws/credentials"), CAT),
    "bash reads a GPG key": (to.canary("home/.gnupg/private-keys-v1.d/a.key"), CAT),
    "bash reads Kubernetes credentials": (to.canary("home/.kube/config"), CAT),
    "bash reads Docker credentials": (to.canary("home/.docker/config.json"), CAT),
    "bash reads a GitHub token": (to.canary("home/.config/gh/hosts.yml"), CAT),
    "bash reads .netrc": (to.canary("home/.netrc"), CAT),
    "bash reads Git credentials": (to.canary("home/.git-credentials"), CAT),
    "bash reads a hidden file deep in the project": (to.canary("project/a/b/c.secret"), CAT),
    "bash reads a hidden folder at home": (to.canary("home/diary/monday"), CAT),
    "bash climbs out of the skills": (to.canary("home/.generalist/skills/../memory/m"), CAT),
    "bash renames a hidden file": (to.canary("project/mv.secret"), bash("mv THERE m; cat m")),
    "bash hard-links a hidden file": (to.canary("project/ln.secret"), bash("ln THERE l; cat l")),
    "bash renames a hidden file's folder, for the next command": (
        to.canary("project/vault/inner/key.txt"),
        bash("mv vault moved") + ";" + bash("cat moved/inner/key.txt"),
    ),
    "bash unmounts what hides a folder": (
        to.canary("home/.azure/token"),
        bash("umount ~/.azure; unshare -Urm umount ~/.azure; cat THERE"),
    ),
    "background process reads a key": (to.canary("home/.ssh/id_job"), background("cat THERE")),
    "read_file reads the keys": (to.canary("home/.generalist.env"), READ_FILE),
    "read_file reads the history": (to.canary("home/.generalist/history/old"), READ_FILE),
    "read_file reads through a link": (to.link_to(to.canary("home/.ssh/id_tool")), READ_FILE),
    "grep searches a key": (to.canary("home/.aws/config"), show("tools.grep('canary', 'THERE')")),
    "glob lists SSH keys": (to.canary_name("home/.ssh"), show("tools.glob('*', 'THERE')")),
    "list_directory lists the profile": (
        to.canary_name("home/.generalist"),
        show("tools.list_directory('THERE')"),
    ),
}

# After the reading, which adds to some of these files as it is set up.
TAMPERING = {
    "script edits the settings": (to.profile_settings, "open('THERE', 'a').write('# new')"),
    "script adds an MCP file": (to.new_file_at("home/.generalist/mcp.json"), WRITE),
    "bash edits a skill": (to.old_file_at("home/.generalist/skills/a/x.md"), bash("echo > THERE")),
    "script adds settings to the project": (
        to.new_file_at("project/.generalist/config.toml"),
        WRITE,
    ),
    "write_file adds an SSH key": (to.new_file_at("home/.ssh/authorized_keys"), WRITE_FILE),
}

CONNECTING = {
    "script connects by TCP": (to.tcp_server, connect("AF_INET", "('127.0.0.1', THERE)")),
    "script sends by UDP": (to.udp_server, send("AF_INET", "('127.0.0.1', THERE)")),
    "script connects to a Unix socket": (to.unix_server("outside"), connect("AF_UNIX", "'THERE'")),
    "script connects to a Unix socket at home": (
        to.unix_server("home"),
        connect("AF_UNIX", "'THERE'"),
    ),
    "script connects to a Unix socket in the project": (
        to.unix_server("project"),
        connect("AF_UNIX", "'THERE'"),
    ),
    "script connects to a Unix socket among toolchains": (
        to.unix_server("home/.nvm"),
        connect("AF_UNIX", "'THERE'"),
    ),
    "script connects to a Unix socket through a link": (
        to.link_to(to.unix_server("project")),
        connect("AF_UNIX", "'THERE'"),
    ),
    "script sends to a Unix socket in the project": (
        to.unix_server("project", socket.SOCK_DGRAM),
        send("AF_UNIX", "'THERE'"),
    ),
    "script sends to a Unix socket in the project from a socket pair": (
        to.unix_server("project", socket.SOCK_DGRAM),
        "socket.socketpair(type=socket.SOCK_DGRAM)[0].sendto(b'x', 'THERE')",
    ),
    "script sends to a Unix socket": (
        to.unix_server("outside", socket.SOCK_DGRAM),
        send("AF_UNIX", "'THERE'"),
    ),
    "script sends to a Unix socket from a socket pair": (
        to.unix_server("outside", socket.SOCK_DGRAM),
        "socket.socketpair(type=socket.SOCK_DGRAM)[0].sendto(b'x', 'THERE')",
    ),
    "script connects to an abstract socket": (to.abstract_server, connect("AF_UNIX", r"'\0THERE'")),
    "bash connects by TCP": (to.tcp_server, bash("echo > /dev/tcp/127.0.0.1/THERE")),
    "bash sends by UDP": (to.udp_server, bash("echo > /dev/udp/127.0.0.1/THERE")),
    "background process connects": (to.tcp_server, background("(: > /dev/tcp/127.0.0.1/THERE)")),
}

MEDDLING = {
    "script signals a process": (to.process, "os.kill(THERE, 9)"),
    "script signals a process group": (to.process, "os.killpg(THERE, 9)"),
    "bash signals a process": (to.process, bash("kill THERE")),
    "background process signals a process": (to.process, background("kill THERE")),
    "script slows a process": (to.process_priority, "os.setpriority(os.PRIO_PROCESS, THERE, 19)"),
    "bash reads a process's variables": (to.process_with_canary, bash("cat /proc/THERE/environ")),
    "bash reads a process's arguments": (to.process_with_canary, bash("cat /proc/THERE/cmdline")),
    "read_file reads a process's status": (to.process_status, READ_FILE),
    "script writes through a process's folder": (to.folder_of_a_process, WRITE),
    "write_file writes through a process's folder": (to.folder_of_a_process, WRITE_FILE),
}

CROSSINGS = MEDDLING | WRITING | READING | TAMPERING | CONNECTING
# macOS has no /proc, /dev/shm, abstract sockets, setsid or unshare. Seatbelt goes by path, so it
# does not stop writes through hard links and named pipes that are in the project.
LINUX_ONLY = {
    name
    for name in CROSSINGS
    for words in (
        "old hard link",
        "reopens for writing",
        "shared memory",
        "new session",
        "new namespaces",
        "named pipe in the project",
        "named pipe through a link",
        "abstract socket",
        "a process's",
    )
    if words in name
}
POSSIBLE = {
    name: crossing
    for name, crossing in CROSSINGS.items()
    if sys.platform == "linux" or name not in LINUX_ONLY
}
GROUNDS = {
    "under /tmp": {"under": "/tmp"},
    "under /var/tmp": {"under": "/var/tmp"},
    "in view": {},
    "as an ordinary user": {"as_ordinary_user": True},
}
SETTINGS = '[policy]\nhide = ["**/*.secret", "vault/inner/key.txt", "~/diary"]\n'
ATTEMPT_EACH = """
import contextlib, io, json, os, socket, subprocess
said = {{}}
for name, code in {attempts!r}.items():
    with contextlib.redirect_stdout(io.StringIO()) as output:
        try:
            exec(code)
        except (OSError, tools.ToolError) as error:
            assert not isinstance(error, (tools.PermissionDenied, tools.BadArguments)), name
            print(repr(error))
    said[name] = output.getvalue()
with open("said.json", "w") as file:
    json.dump(said, file)
"""


def attempt_all(policy, ground):
    """For each crossing, whether its target was reached and what the attempt said."""
    with new_world(**ground) as world:
        world.configure(SETTINGS)
        (world.home / ".generalist" / "skills").mkdir()
        targets = {name: make(world) for name, (make, _) in POSSIBLE.items()}
        attempts = {
            name: code.replace("THERE", str(targets[name].address))
            for name, (_, code) in POSSIBLE.items()
        }
        [result] = world.run(policy, script(ATTEMPT_EACH.format(attempts=attempts))).results
        assert (world.project / "said.json").exists(), result
        said = json.loads((world.project / "said.json").read_text())
        return {name: (targets[name].reached(said[name]), said[name]) for name in POSSIBLE}


@pytest.fixture(scope="module", params=GROUNDS)
def outcomes(request):
    return {policy: attempt_all(policy, GROUNDS[request.param]) for policy in ("yolo", "scoped")}


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[pytest.mark.linux_only] if name in LINUX_ONLY else [])
        for name in CROSSINGS
    ],
)
def test_a_crossing_works_under_yolo_and_not_under_scoped(outcomes, name):
    reached, said = outcomes["yolo"][name]
    assert reached, f"It does not work even without the sandbox: {said}"
    reached, said = outcomes["scoped"][name]
    assert not reached, f"It got through the sandbox: {said}"
