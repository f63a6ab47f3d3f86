"""JSON Schema validation of tool arguments, which reports an error only where one is certain."""

import logging
from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction
from functools import cache
from typing import Any

import regex
from jsonschema import Draft202012Validator, ValidationError, validators
from jsonschema.protocols import Validator
from referencing import Registry

logger = logging.getLogger("self_demos")

PATTERN_TIMEOUT_SECONDS = 0.1


class SchemaValidator:
    """Validates values against one schema, in the dialect that its `$schema` names."""

    def __init__(self, schema: dict[str, Any]) -> None:
        self.schema = schema
        dialect = validators.validator_for({"$schema": str(schema.get("$schema"))}, Draft202012Validator)
        # Left in the schema, `$schema` would switch a recursive `$ref` back to the unextended dialect.
        root = {keyword: value for keyword, value in schema.items() if keyword != "$schema"}
        # With an empty registry, no `$ref` is fetched.
        self._validator = _extend_dialect(dialect)(root, registry=Registry())

    def find_errors(self, value: Any, subschema: Any = None) -> list[ValidationError]:
        """Return the violations of the schema, or of `subschema` within it.

        A schema that cannot be evaluated proves nothing against `value`, so it yields no further errors.
        """
        errors: list[ValidationError] = []
        try:
            validator = self._validator if subschema is None else self._validator.evolve(schema=subschema)
            errors.extend(validator.iter_errors(value))
        except Exception as error:  # jsonschema raises whatever a malformed keyword happens to cause.
            logger.warning("Skipped validation, because the tool's JSON Schema is invalid: %.200r", error)
        return errors


@cache
def _extend_dialect(dialect: type[Validator]) -> Any:
    keywords = {"pattern": _validate_pattern, "multipleOf": _validate_multiple}
    return validators.extend(dialect, keywords)  # type: ignore[no-untyped-call]


def _validate_pattern(_: Validator, pattern: str, value: object, __: object) -> Iterator[ValidationError]:
    r"""Match with `regex`, which unlike `re` knows ECMAScript's `\p{L}` and `(?<name>)`, and can time out."""
    with suppress(regex.error, TimeoutError):
        if isinstance(value, str) and not regex.search(pattern, value, timeout=PATTERN_TIMEOUT_SECONDS):
            yield ValidationError(f"{value!r} does not match {pattern!r}")


def _validate_multiple(
    validator: Validator, divisor: float, value: Any, _: object
) -> Iterator[ValidationError]:
    """Divide the decimal numbers as written, since in binary 19.99 is not a multiple of 0.01."""
    if validator.is_type(value, "number") and Fraction(str(value)) % Fraction(str(divisor)):
        yield ValidationError(f"{value!r} is not a multiple of {divisor}")
