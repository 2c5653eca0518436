"""Saying when the fence is why a file tool failed. Nothing here enforces anything."""

from pathlib import Path

from generalist.host.sandbox.layout import Layout

_TMP = Path("/tmp")


def why_unseen(layout: Layout, place: Path, named: object) -> str:
    """Why the real path `place` looks empty or unreadable, if it is hidden."""
    for path in (place, *place.parents):
        if path in layout.hidden:
            return f"The sandbox hides {named}, which is private. Do without it, or ask the user."
        if path in layout.readable or path == layout.project:
            break
    return ""


def why_failed(layout: Layout, place: Path, named: object, error: str, *, changes: bool) -> str:
    """The message to give for `error`, which is itself unless the fence was the cause."""
    in_project = place.is_relative_to(layout.project)
    in_tmp = not in_project and any(map(place.is_relative_to, (_TMP, layout.temporary)))
    if unseen := why_unseen(layout, place, named):
        return unseen
    if changes and (not in_tmp or "read-only" in error.lower() or "not permitted" in error):
        return _why_read_only(layout, place, named) or error
    if in_tmp and "does not exist" in error:
        return f"{error} The sandbox has a temporary folder of its own, apart from the user's."
    return error


def _why_read_only(layout: Layout, place: Path, named: object) -> str:
    if not layout.writable:
        return (
            f"The sandbox keeps {named} read-only under the lockdown policy. "
            "Describe the change, and leave it to the user to allow it."
        )
    if not place.is_relative_to(layout.project):
        cause = "it is outside the project. Write in the project or the temporary folder"
    elif not layout.protected.isdisjoint((place, *place.parents)):
        cause = "Git or the agent could later run what is in it. Leave it as it is"
    else:
        return ""
    return (
        f"The sandbox keeps {named} read-only, because {cause}. "
        "If the change is needed, bash(command, outside=True) asks the user."
    )
