"""`generalist trust`, `sop` and `posture`. No model is needed."""

from generalist.cli._arguments import Options
from generalist.cli._console import exit_status
from generalist.cli._console.output import complain, print_rows
from generalist.cli._wiring.session import read_setup
from generalist.core import sanitise
from generalist.tools._internal import Postures, PostureSettings, Skills, SkillSettings, Sops


def trust(options: Options) -> int:
    place, environment, config = read_setup(options, complain)
    skills = Skills(place.surroundings(environment), place.root, config[SkillSettings])
    print(sanitise(skills.set_trust(not options.revoke)))
    return exit_status.DONE


def list_sops(options: Options) -> int:
    place, environment, _ = read_setup(options, complain)
    rows = [
        {"name": sop.name, "description": sop.description, "steps": sop.steps, "path": sop.path}
        for sop in Sops(place.surroundings(environment)).catalogue(complain).values()
    ]
    empty = f"There are no SOPs. They are TOML files in {place.profile.folder / 'sops'}."
    print_rows(options, rows, "name", "description", empty=empty)
    return exit_status.DONE


def show_sop(options: Options) -> int:
    if not options.prompt:
        complain("Name an SOP. `generalist sop list` shows them.")
        return exit_status.BAD_USAGE
    place, environment, _ = read_setup(options, complain)
    print(sanitise(Sops(place.surroundings(environment)).find(" ".join(options.prompt)).text))
    return exit_status.DONE


def list_postures(options: Options) -> int:
    place, environment, config = read_setup(options, complain)
    postures = Postures(place.surroundings(environment), config[PostureSettings])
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
    print_rows(options, rows, "name", "version", "state", "level", empty=empty)
    return exit_status.DONE
