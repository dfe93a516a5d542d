"""Checks a TOML document against the models, and keeps what is sound for the checks between keys."""

from copy import deepcopy
from typing import Any, get_args

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from orca.compile.diagnostics import Problem
from orca.compile.lines import KeyPath
from orca.compile.models import ConfigFile, PipelineTable, StepTable, Table
from orca.compile.values import nearest_key, shown, unknown_key

Keys = dict[str, Any]
_SUBJECTS = {"pipelines": "pipeline", "datasets": "dataset"}


def read_tables(document: Keys) -> tuple[Keys, list[Problem], set[KeyPath]]:
    """The sound keys as checked values, a problem for each mistake, and the keys that those put in doubt."""
    try:
        return _given(ConfigFile.model_validate(document)), [], set()
    except ValidationError as failure:
        errors = failure.errors(include_url=False)
    problems = [_problem(error) for error in errors]
    wrong = {_whole_key(problem.path) for problem in problems}
    sound = deepcopy(document)
    for path in wrong:
        _leave_out(sound, path)
    meant = {
        _whole_key((*error["loc"][:-1], near))
        for error in errors
        if error["type"] == "extra_forbidden"
        and (near := nearest_key(str(error["loc"][-1]), tuple(_model_at(error["loc"][:-1]).model_fields)))
    }
    return _given(ConfigFile.model_validate(sound)), problems, wrong | meant


def _given(value: Any) -> Any:
    if isinstance(value, Table):
        return {name: _given(getattr(value, name)) for name in value.model_fields_set}
    if type(value) is dict:
        return {name: _given(item) for name, item in value.items()}
    return [_given(item) for item in value] if type(value) is list else value


def _whole_key(path: KeyPath) -> KeyPath:
    """The key, of a pipeline, a dataset or another table, that `path` lies in."""
    return path[: 3 if path[0] in _SUBJECTS else 2]


def _leave_out(document: Any, path: KeyPath) -> None:
    *tables, key = path
    for table in tables:
        document = document.get(table, {})
    document.pop(key, None)


def _problem(error: ErrorDetails) -> Problem:
    path = error["loc"]
    value = error["input"]
    if path[-1] == "[key]" and error["type"] == "value_error":
        path = path[:-1]
        return Problem(path, _about(path[:-1], str(error["ctx"]["error"])))
    match error["type"]:
        case "extra_forbidden":
            return Problem(path, _about(path[:-1], _unknown(path, value)))
        case "missing":
            return Problem(path, _about(path[:-1], f'it has no {path[-1]}; add {path[-1]} = "..."'))
        case "value_error" if path[0] == "prices" and isinstance(value, dict):
            cause = f'a dot splits a bare name; quote it: "{path[1]}.{next(iter(value), "SIZE")}" = PRICE'
        case "value_error":
            cause = str(error["ctx"]["error"])
        case "list_type" if path[-1] == "steps":
            cause = f"{shown(value)} is not a list of steps; head each step with [[{_dotted(path)}]]"
        case "list_type":
            example = shown(value) if isinstance(value, str) else '"NAME"'
            cause = f"{shown(value)} is not a list; write {path[-1]} = [{example}]"
        case _:
            cause = f"{shown(value)} is not a table; {_table_fix(path)}"
    return Problem(path, _about(path, cause))


def _table_fix(path: KeyPath) -> str:
    if isinstance(path[-1], int):
        return f"put each step's keys under [[{_dotted(path[:-1])}]]"
    if path[0] in _SUBJECTS and len(path) <= 2:
        return f"put each {_SUBJECTS[str(path[0])]}'s keys under its own [{path[0]}.NAME]"
    return f"put its keys under [{_dotted(path)}]"


def _unknown(path: KeyPath, value: Any) -> str:
    key = str(path[-1])
    model = _model_at(path[:-1])
    if model is StepTable and key in PipelineTable.model_fields:
        return f'"{key}" is a key of the pipeline, not of a step; move it above the first step'
    if model is ConfigFile and key in PipelineTable.model_fields:
        return f'"{key}" is a key of a pipeline; move it under [pipelines.NAME] or [defaults]'
    if model is PipelineTable and key == "name":
        return 'unknown key "name"; the heading [pipelines.NAME] gives the name, so remove it'
    message = unknown_key(key, tuple(model.model_fields))
    if len(path) == 3 and path[0] in _SUBJECTS and isinstance(value, dict) and not message.endswith("?"):
        return f'unknown key "{key}"; if the name has a dot, quote it: [{path[0]}."{path[1]}.{key}"]'
    return message


def _model_at(path: KeyPath) -> type[Table]:
    found: Any = ConfigFile
    for part in path:
        items = get_args(found)  # of a list or a dict of tables
        found = items[-1] if items else found.model_fields[part].annotation
    assert issubclass(found, Table)
    return found  # type: ignore[no-any-return]


def _dotted(path: KeyPath) -> str:
    return ".".join(f'"{part}"' if "." in part else part for part in path if isinstance(part, str))


def _about(path: KeyPath, cause: str) -> str:
    """`pipeline "a", step 2, timeout: CAUSE`."""
    if not path:
        return cause
    if path[0] in _SUBJECTS and len(path) > 1:
        parts, rest = [f'{_SUBJECTS[str(path[0])]} "{path[1]}"'], path[2:]
    else:
        parts, rest = [f"[{path[0]}]"], path[1:]
    if len(rest) > 1 and rest[0] == "steps":
        parts.append(f"step {int(rest[1]) + 1}")
        rest = rest[2:]
    if rest:
        parts.append(_dotted(rest))
    return f"{', '.join(parts)}: {cause}"
