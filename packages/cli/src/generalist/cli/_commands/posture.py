"""`generalist posture`: the installed postures. No model is needed."""

from generalist.cli._commands.declaring import Group, json_switch
from generalist.cli._config.options import Options
from generalist.cli._console.output import complain, print_rows
from generalist.cli._wiring.setup import read_setup
from generalist.tools._internal import Postures, PostureSettings

cli = Group("posture", "List the installed postures. In a conversation, /posture turns one on.")


@cli.command("list", most_words=0, is_default=True)
@json_switch
def list_postures(options: Options, as_json: bool) -> None:
    """List the installed postures, and which is on."""
    setup = read_setup(options, complain)
    postures = Postures(setup.surroundings(), setup.config[PostureSettings])
    pin = postures.pinned()
    rows = [
        {
            "name": name,
            "version": posture.pack.version,
            "state": "on" if name == pin.name else "off",
            "level": pin.level if name == pin.name else "",
            "levels": list(posture.levels),
            "source": posture.pack.source,
        }
        for name, posture in postures.catalogue(complain).items()
    ]
    empty = "No installed pack has a posture."
    print_rows(rows, "name", "version", "state", "level", as_json=as_json, empty=empty)
