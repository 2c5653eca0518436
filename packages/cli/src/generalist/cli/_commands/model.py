"""`generalist model`: the default model, from the shell. No model is called."""

import asyncio
import json
from collections.abc import Sequence
from contextlib import aclosing

from generalist.cli._arguments import Options, UsageError
from generalist.cli._config.writing import remember_model
from generalist.cli._console import exit_status
from generalist.cli._console.output import complain, print_rows
from generalist.cli._wiring.models import Models
from generalist.cli._wiring.session import read_setup
from generalist.core import Model, ProviderError
from generalist.core._internal import one_line


def manage(options: Options) -> int:
    place, environment, config = read_setup(options, complain)
    environment.export_network_settings()
    models = Models(config, environment, place, complain)
    named = " ".join(options.prompt)
    if named and options.command == "model set":
        model = models.open_named(named, config.agent.provider)
    elif named:
        model = models.open(named, None)
    elif options.command == "model set" and not config.model_is_overridden:
        raise UsageError("Say which: generalist model set MODEL, or PROVIDER [MODEL].")
    else:
        model = models.open(config.agent.provider, config.agent.model)

    provider = model.provider
    if options.command == "model list":
        names = asyncio.run(_listed(model, models))
        rows = [{"provider": provider.name, "model": name} for name in names]
        print_rows(options, rows, "model", empty=f"{provider.name} has no models to suggest.")
        return exit_status.DONE
    if options.command == "model set":
        remember_model(place.profile, provider.name, provider.model, overwrite=True)
        for variable in {"GENERALIST_PROVIDER", "GENERALIST_MODEL"} & environment.merged.keys():
            complain(f"{variable} is set, and outranks this default.")
    if options.json:
        print(json.dumps({"provider": provider.name, "model": provider.model}, indent=2))
    else:
        print(one_line(f"{provider.name} {provider.model}", 300))
    return exit_status.DONE


async def _listed(model: Model, models: Models) -> Sequence[str]:
    async with aclosing(model.provider):
        if model.list_models is None:
            return [name for owner, name in models.suggestions() if owner == model.provider.name]
        if names := await model.list_models():
            return names
    raise ProviderError(f"{model.provider.name} reports no models. Load one on the server.")
