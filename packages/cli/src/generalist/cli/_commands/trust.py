"""`generalist trust`: letting a project's own skills load."""

from generalist.cli._commands.declaring import command, switch
from generalist.cli._config.options import Options
from generalist.cli._console.output import complain
from generalist.cli._wiring.setup import read_setup
from generalist.core import sanitise


@command("trust", most_words=0)
@switch("--revoke", help="stop loading them")
def cli(options: Options, revoke: bool) -> None:
    """Load this project's own skills, from now on."""
    print(sanitise(read_setup(options, complain).skills().set_trust(not revoke)))
