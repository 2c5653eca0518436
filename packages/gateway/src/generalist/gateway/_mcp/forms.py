"""The gate's questions, as forms for the client's user."""

from dataclasses import replace

from mcp import types

from generalist.core import Decision, PermissionRequest, Preview


def shows_forms(client: types.ClientCapabilities | None) -> bool:
    modes = client.elicitation if client else None
    # A client that names no mode means forms.
    return modes is not None and (modes.form is not None or modes.url is None)


def form(request: PermissionRequest) -> types.ElicitRequestFormParams:
    preview = Preview.of(request.call)
    field = {
        "type": "string",
        "title": "Decision",
        "enum": [choice.value for choice in request.choices],
        "enumNames": [request.label(choice) for choice in request.choices],
    }
    return types.ElicitRequestFormParams(
        message="\n\n".join(filter(None, [f"{request.title}:", preview.details, preview.body])),
        requested_schema={
            "type": "object",
            "properties": {"decision": field},
            "required": ["decision"],
        },
    )


def confirmation(request: PermissionRequest, chosen: Decision) -> types.ElicitRequestFormParams:
    """A second form, for a denial that does more than it seems to."""
    narrowed = form(replace(request, choices=(Decision.DENY_ONCE, chosen)))
    return narrowed.model_copy(update={"message": request.confirmation(chosen)})


def decision(request: PermissionRequest, answer: object) -> Decision:
    """Anything but one of the choices that were offered is a no."""
    if isinstance(answer, types.ElicitResult) and answer.action == "accept":
        chosen = (answer.content or {}).get("decision")
        return next((each for each in request.choices if each == chosen), Decision.DENY_ONCE)
    return Decision.DENY_ONCE
