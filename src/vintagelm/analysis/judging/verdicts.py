"""Finding verdicts in replies. A verdict is a flat object that names a pair; all else in a reply is passed over."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from vintagelm.analysis.judging.packets import FIELDS, REPLIES, Pair
from vintagelm.lexicon.words import straighten
from vintagelm.text import read_text

LARGEST_REPLY = 4 << 20
MOST_ERRORS = 999
FLAT_OBJECT = re.compile(r"""\{(?:[^{}"]{1,200}+|"(?:[^"\\\n]|\\.){0,2000}+"){1,60}+\}""")
ENDINGS = dict.fromkeys(["true", "yes", "1"], 1) | dict.fromkeys(["false", "no", "0"], 0)
CHOICES = {"a": "a", "story a": "a", "b": "b", "story b": "b", "tie": "tie"}
Verdict = dict[str, Any]


def read_verdicts(folder: Path, pairs: list[Pair]) -> tuple[dict[str, Verdict], dict[str, str]]:
    """The verdicts in every file under replies/, and what is wrong with each pair that has none. Both are by id."""
    found: dict[str, list[Verdict]] = {pair.id: [] for pair in pairs}
    faults = {}
    for path in sorted((folder / REPLIES).rglob("[!.]*")):
        if path.is_file():
            for name, fields in _objects(read_text(path, megabytes=LARGEST_REPLY >> 20)):
                if name in found:
                    try:
                        found[name].append(_checked(fields))
                    except ValueError as error:
                        faults[name] = f"{error} in {path.name}"
    verdicts = {name: each[0] for name, each in found.items() if each and each.count(each[0]) == len(each)}
    problems = {
        name: "verdicts that disagree" if each else faults.get(name, "no verdict")
        for name, each in found.items()
        if name not in verdicts
    }
    return verdicts, problems


def _objects(reply: str) -> Iterator[tuple[str, list[tuple[str, str]]]]:
    reply = re.sub(r"(?s)\A\s*<think>.*?(</think>|\Z)", "", reply)  # a reasoning model's drafts
    if "“pair”" in reply:  # typed in a word processor
        reply = straighten(reply)
    reply = reply.replace("\\_", "_")  # copied as Markdown
    for match in FLAT_OBJECT.finditer(reply):
        # YAML reads JSON, and also its usual slips: single or no quotes, a trailing comma, True.
        with suppress(yaml.YAMLError, RecursionError):
            node: Any = yaml.compose(" ".join(match[0].split()), yaml.BaseLoader)
            fields = [(_text(key).replace(" ", "_"), _text(value)) for key, value in node.value]
            names = {value.removeprefix("pair ") for key, value in fields if key == "pair"}
            blank = all(value == "null" for key, value in fields if key != "pair")  # the packet's form, repeated
            if len(names) == 1 and not blank:
                yield names.pop(), fields


def _text(node: yaml.Node) -> str:
    return node.value.strip().lower() if isinstance(node, yaml.ScalarNode) else "a list"


def _checked(fields: list[tuple[str, str]]) -> Verdict:
    verdict: Verdict = {}
    for field in FIELDS:
        values = {value for key, value in fields if key == field}
        if len(values) != 1:
            raise ValueError(f"{'more than one' if values else 'no'} {field}")
        value = values.pop()
        verdict[field] = _meaning(field, value)
        if verdict[field] is None:
            raise ValueError(f"{field} is {value[:40]!r}")
    return verdict


def _meaning(field: str, value: str) -> int | str | None:
    if field == "preferred":
        return CHOICES.get(value)
    if field.startswith("ending"):
        return ENDINGS.get(value)
    return int(float(value)) if re.fullmatch(r"[0-9]{1,3}(\.0+)?", value) else None


def reply_schema(pairs: list[Pair]) -> dict[str, Any]:
    """A JSON Schema that admits one sound verdict on each pair, and nothing else."""

    def exactly(properties: dict[str, Any]) -> dict[str, Any]:
        return {"type": "object", "properties": properties, "required": [*properties], "additionalProperties": False}

    count = {"type": "integer", "minimum": 0, "maximum": MOST_ERRORS}
    kinds = {"ending": {"type": "boolean"}, "preferred": {"type": "string", "enum": ["A", "B", "tie"]}}
    fields = {field: kinds.get(field.partition("_")[0], count) for field in FIELDS}
    return exactly({pair.id: exactly({"pair": {"type": "string", "enum": [pair.id]}, **fields}) for pair in pairs})
