"""Read OOD-Toolset, GSM8K, MATH and BFCL in their published formats."""

import json
import re
from pathlib import Path
from typing import Any

from self_demos.evaluation.case import Case
from self_demos.memory.demo import Demo
from self_demos.tools.calls import Call

PARAMETER_DESCRIPTION = re.compile(
    r"((?:(?:required?|optional)[.,]\s*)*)(?:dict )?(string|integer|number|boolean|array|object)?\b(.*)",
    re.IGNORECASE | re.DOTALL,
)
ITEM_TYPE = re.compile(r"\[(string|integer|number|boolean|object)", re.IGNORECASE)
UNESCAPED_PAIR = re.compile(r'"([^"]+)":\s*"(.*?)"?\s*(?=,\s*"[^"]+":|\}?\s*$)', re.DOTALL)
BFCL_CATEGORIES = ("simple_python", "multiple", "parallel", "parallel_multiple", "live_simple", "irrelevance")
BFCL_TYPES = {"dict": "object", "float": "number", "tuple": "array", "any": "string"}


def read_ood_toolset(path: Path, records: list[Any]) -> list[Case]:
    """Convert OOD-Toolset's `records`, adding GPT-3.5's recorded demos if their file is next to `path`."""
    if path.name == "test_demos.json":
        demos_path = path.parent / "generate_demos" / "demos_9_step2_result.json"
    else:
        demos_path = path.with_stem(f"{path.stem}_gpt35_demos")
    recorded = json.loads(demos_path.read_bytes()) if demos_path.exists() else [[]] * len(records)
    return [
        _build_tool_case(
            f"{path.stem}-{index}",
            record,
            record["Query"],
            seeds=[
                Demo(query=seed["Instruction"], calls=_parse_example_calls(seed), source="seed")
                for seed in record["Demonstration"]
            ],
            recorded=demos,
        )
        for index, (record, demos) in enumerate(zip(records, recorded, strict=True))
    ]


def read_ood_corpus(path: Path, records: list[Any]) -> list[Case]:
    """Convert every example of every API to a case without seeds: the input of the paper's Appendix B."""
    examples = [(record, example) for record in records for example in record["Instances"]]
    return [
        _build_tool_case(f"{path.stem}-{index}", record, example)
        for index, (record, example) in enumerate(examples)
    ]


def read_math_problems(path: Path, records: list[Any]) -> list[Case]:
    """Convert the `records` of GSM8K or MATH, each with the paper's seed demos."""
    name = "math" if "level" in records[0] else "gsm8k"
    training_path = next(path.parent.rglob("train.jsonl"), None)
    return [
        Case(
            id=f"{name}-{index}",
            group=f"{name}-{index}",
            query=record["problem"],
            label=str(record["answer"]),
            rules="math" if name == "math" else "gsm8k",
            seeds=[
                Demo(query=seed["problem"], answer=seed["solution"], source="seed")
                for seed in record["demos"]
            ],
            category=record.get("level", ""),
            training=training_path,
        )
        for index, record in enumerate(records)
    ]


def read_gsm8k_training_set(path: Path) -> list[Demo]:
    """Read the training problems in the format of the seeds: no calculator annotations, a boxed answer."""
    demos = []
    for record in _read_json_lines(path):
        steps, _, answer = re.sub(r"<<.*?>>", "", record["answer"]).partition("\n#### ")
        demos.append(Demo(query=record["question"], answer=f"{steps}\nSo the answer is \\boxed{{{answer}}}."))
    return demos


def read_bfcl(path: Path) -> list[Case]:
    """Read one BFCL category. Dots in tool names become underscores, as in BFCL's runs on OpenAI's API."""
    labels = {}
    if "irrelevance" not in path.stem:
        rows = _read_json_lines(path.parent / "possible_answer" / path.name)
        labels = {row["id"]: row["ground_truth"] for row in rows}
    cases = []
    for record in _read_json_lines(path):
        content_by_role = {message["role"]: message["content"] for message in record["question"][0]}
        definitions = [
            tool
            | {"name": tool["name"].replace(".", "_"), "parameters": _convert_bfcl_schema(tool["parameters"])}
            for tool in record["function"]
        ]
        cases.append(
            Case(
                id=record["id"],
                group=record["id"],
                query=content_by_role["user"],
                instructions=content_by_role.get("system", ""),
                label=[
                    Call(name=name.replace(".", "_"), args=accepted_values)
                    for call in (labels[record["id"]] if labels else [])
                    for name, accepted_values in call.items()
                ],
                rules="bfcl",
                tools=[{"type": "function", "function": definition} for definition in definitions],
                category=record["id"].rpartition("_")[0],
            )
        )
    return cases


def _read_json_lines(path: Path) -> list[Any]:
    with path.open(encoding="utf-8-sig") as lines:
        return [json.loads(line) for line in lines if line.strip()]


def _build_tool_case(case_id: str, api: dict[str, Any], example: dict[str, Any], **fields: Any) -> Case:
    return Case(
        id=case_id,
        group=api["Name"],
        query=example["Instruction"],
        label=_parse_example_calls(example),
        tools=[_parse_tool_specification(name, text) for name, text in api["Function_Description"].items()],
        api=api["Name"],
        description=api["Description"],
        **fields,
    )


def _parse_example_calls(example: dict[str, Any]) -> list[Call]:
    return [Call(name=step["Action"], args=json.loads(step["Action_Input"])) for step in example["Answer"]]


def _parse_tool_specification(name: str, specification: str) -> dict[str, Any]:
    """Convert OOD-Toolset's prose specification of a tool to OpenAI's tool format."""
    description, _, parameters_json = specification.partition("\nParameters: ")
    try:
        sentences = json.loads(parameters_json)
    except ValueError:  # Some specifications have unescaped quotes inside a string.
        sentences = dict(UNESCAPED_PAIR.findall(parameters_json))
    properties, required = {}, []
    for parameter, sentence in sentences.items():
        match = PARAMETER_DESCRIPTION.fullmatch(str(sentence))
        requirement, type_name, remainder = match.groups("") if match else ("", "", str(sentence))
        schema: dict[str, Any] = {"type": type_name.lower()} if type_name else {}
        if schema.get("type") == "array":
            item_type = ITEM_TYPE.match(remainder)
            schema["items"] = {"type": item_type[1].lower()} if item_type else {}
        # The schema cannot express all of a composite type such as Array[Object{...}], so the text keeps it.
        text = type_name + remainder if remainder.startswith(("[", "{")) else remainder.lstrip("., ")
        properties[parameter] = schema | ({"description": text.strip()} if text.strip() else {})
        if requirement.lower().startswith("require"):
            required.append(parameter)
    parameters = {"type": "object", "properties": properties, "required": required}
    return {
        "type": "function",
        "function": {"name": name, "description": description, "parameters": parameters},
    }


def _convert_bfcl_schema(schema: dict[str, Any]) -> dict[str, Any]:
    converted = {key: value for key, value in schema.items() if key != "optional"}
    if "type" in schema:
        converted["type"] = BFCL_TYPES.get(schema["type"], schema["type"])
    if "properties" in schema:
        converted["properties"] = {
            name: _convert_bfcl_schema(subschema) for name, subschema in schema["properties"].items()
        }
    if "items" in schema:
        converted["items"] = _convert_bfcl_schema(schema["items"])
    return converted
