"""A function's parameters of any type that pydantic knows, such as a model or an enum."""

from inspect import Parameter
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, create_model
from pydantic.json_schema import GenerateJsonSchema

from generalist.core._messages import JsonObject


class AnyParameters:
    def __init__(self, name: str, parameters: list[Parameter]) -> None:
        self._model = _model(name, parameters)
        self.schema = self._model.model_json_schema(schema_generator=_UntitledSchema)
        del self.schema["title"]

    def parse(self, arguments: JsonObject) -> dict[str, Any]:
        """The keywords to call the function with. Raises pydantic's `ValidationError`."""
        parsed = self._model.model_validate(arguments)
        fields = self._model.model_fields.items()
        return {str(field.alias): getattr(parsed, key) for key, field in fields}


def _model(name: str, parameters: list[Parameter]) -> type[BaseModel]:
    fields: dict[str, Any] = {}
    for index, parameter in enumerate(parameters):
        annotation = Any if parameter.annotation is parameter.empty else parameter.annotation
        default = ... if parameter.default is parameter.empty else parameter.default
        # The alias lets a parameter be called `json`, `schema` or anything else BaseModel uses.
        fields[f"field{index}"] = (annotation, Field(default, alias=parameter.name))
    return create_model(name, __config__=ConfigDict(extra="forbid"), **fields)


class _UntitledSchema(GenerateJsonSchema):
    """Titles only repeat the names, and cost tokens on every request."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False
