"""The JSON Schema of orca.toml, for editors.

It checks each value alone, and takes a TOML date as the text that an editor's checker makes of it.
"""

from typing import Any

from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import core_schema

from orca.compile.models import ConfigFile

_DIALECT = "http://json-schema.org/draft-07/schema#"  # the newest that Taplo knows in full


class _ForEditors(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def dict_schema(self, schema: core_schema.DictSchema) -> dict[str, Any]:
        # pydantic's `patternProperties` would pass a badly named table, and everything in it.
        return {
            "type": "object",
            "propertyNames": self.generate_inner(schema["keys_schema"]),
            "additionalProperties": self.generate_inner(schema["values_schema"]),
        }


def config_schema() -> dict[str, Any]:
    schema = ConfigFile.model_json_schema(ref_template="#/definitions/{model}", schema_generator=_ForEditors)
    tables = schema.pop("$defs")
    return {"$schema": _DIALECT, **schema, "title": "orca.toml", "definitions": tables}
