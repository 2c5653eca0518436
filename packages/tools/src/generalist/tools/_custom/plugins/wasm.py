"""A WASI module as a tool."""

import importlib.util
import json
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from generalist.core import ConfigError, ToolContext, ToolError, ToolSpec
from generalist.core._internal import JsonObject, one_line
from generalist.host.files import output_text
from generalist.host.installation import add_extra_command
from generalist.host.processes.group import PYTHON, describe_exit
from generalist.host.processes.trusted import TrustedRunner
from generalist.tools._custom.plugins.manifest import Grants
from generalist.tools._custom.plugins.store import Plugin
from generalist.tools._settings import PluginSettings

_PROGRAM = (*PYTHON, str(Path(__file__).with_name("wasm_program.py")))
_SECONDS_TO_COMPILE = 300
_ROOM_FOR_AN_ERROR = 10_000


def missing_extra() -> str:
    """How to install wasmtime, or "" if it is installed."""
    if importlib.util.find_spec("wasmtime"):
        return ""
    return f"WASM plugins need wasmtime. Run `{add_extra_command('wasm', 'generalist-tools')}`."


class WasmRuntime:
    """Runs each call of a plugin in a `wasm_program.py` process, which a timeout or Esc ends.

    While `locked_down`, a plugin can write to no folder and reach no host.
    """

    def __init__(self, environment: Mapping[str, str], settings: PluginSettings) -> None:
        self.locked_down = False
        self._environment = environment
        self._settings = settings
        self._runner = TrustedRunner(environment, Path("/"))

    async def check(self, plugin: Plugin) -> None:
        """Compile and link a plugin without running any of it. Raises `ConfigError`."""
        from jsonschema import Draft202012Validator, SchemaError

        try:
            Draft202012Validator.check_schema(plugin.manifest.parameters)
            await self._run_program(plugin, None, _SECONDS_TO_COMPILE)
        except SchemaError as error:
            raise ConfigError(f"Its parameters are not a JSON schema: {error.message}.") from None
        except ToolError as error:
            raise ConfigError(f"{error} Nothing was installed.") from None

    async def call(self, plugin: Plugin, arguments: JsonObject) -> str:
        return await self._run_program(plugin, arguments, self._settings.timeout)

    async def aclose(self) -> None:
        await self._runner.aclose()

    async def _run_program(
        self, plugin: Plugin, arguments: JsonObject | None, timeout: float
    ) -> str:
        """Return what the module printed. With no `arguments`, it is checked and not run."""
        request = self._request(plugin) | {"check": arguments is None}
        given = f"{json.dumps(request)}\n{json.dumps(arguments, ensure_ascii=False)}"
        failed = f"The plugin {plugin.manifest.name} failed"
        try:
            status, output = await self._runner.run(
                _PROGRAM,
                given.encode(errors="replace"),
                timeout=timeout,
                keep=request["output"] + _ROOM_FOR_AN_ERROR,
            )
        except TimeoutError:
            limit = f"{timeout:g} s, which is [plugins] timeout"
            raise ToolError(f"{failed}: it was stopped after {limit}.") from None
        text = output_text(output)
        if status:
            cause = text or f"it {describe_exit(status)}."
            raise ToolError(f"{failed}: {cause}")
        return text

    def _request(self, plugin: Plugin) -> JsonObject:
        grants = _read_only(plugin.grants) if self.locked_down else plugin.grants
        return {
            "name": plugin.manifest.name,
            "module": str(plugin.manifest.module.absolute()),
            "cache": str(plugin.cache.absolute()),
            "memory": self._settings.memory_mb << 20,
            "output": self._settings.output_kb * 1_000,
            "folders": dict.fromkeys(grants.read, False) | dict.fromkeys(grants.write, True),
            "env": {n: self._environment[n] for n in grants.env if n in self._environment},
            "hosts": grants.host,
        }


class WasmTool:
    """A plugin as a tool, whose arguments are checked against its manifest's schema."""

    def __init__(self, plugin: Plugin, runtime: WasmRuntime) -> None:
        self._plugin = plugin
        self._runtime = runtime
        manifest = plugin.manifest
        self.spec = ToolSpec(
            manifest.name,
            manifest.description,
            manifest.parameters,
            returns="str",
            family="plugins",
            has_timeout=True,
        )

    def validate(self, arguments: JsonObject) -> None:
        from jsonschema import Draft202012Validator
        from referencing import Registry

        # With a registry of its own, it fetches no `$ref` from the network.
        validator = Draft202012Validator(self.spec.parameters, registry=Registry())
        error = next(iter(validator.iter_errors(arguments)), None)
        if error:
            problem = one_line(": ".join([*map(str, error.path), error.message]), 500)
            takes = ", ".join(self.spec.parameters["properties"]) or "no arguments"
            raise ToolError(f"Bad arguments for {self.spec.name} ({problem}). It takes: {takes}.")

    async def run(self, arguments: JsonObject, context: ToolContext) -> str:
        return await self._runtime.call(self._plugin, arguments)


def _read_only(grants: Grants) -> Grants:
    return replace(grants, read=(*grants.read, *grants.write), write=(), host=())
