"""The encoding of namespaces, topics and other user-supplied text for SQL."""

from collections.abc import Iterable

from self_demos.core.errors import UsageError

SHARED_NAMESPACE = ""
"""The stored namespace of the shared demos."""

GENERATED_NAMESPACE = r"\generated"
"""The stored namespace of the copies that `DemoMemory.add_generated` shares by topic.

No user's name encodes to it, because `escape_text` never emits a single backslash followed by "g".
"""

MAX_NAME_BYTES = 255


def escape_text(text: str) -> str:
    """Return `text` as printable ASCII. PostgreSQL rejects NUL, and both databases reject lone surrogates."""
    return text.encode("unicode_escape").decode()


def unescape_text(escaped_text: str) -> str:
    """Reverse `escape_text`."""
    return escaped_text.encode().decode("unicode_escape")


def encode_name(name: str, kind: str) -> str:
    """Return the stored form of `name`.

    Raises:
        UsageError: `name` exceeds `MAX_NAME_BYTES`. The message calls it a `kind`.
    """
    if len(name.encode(errors="replace")) > MAX_NAME_BYTES:
        raise UsageError(f"A {kind} can be at most {MAX_NAME_BYTES} bytes long. Use a shorter one.")
    return escape_text(name)


def encode_namespace(namespace: str | None) -> str:
    """Return the stored form of a user's namespace, or of the shared namespace for `None`.

    Raises:
        UsageError: `namespace` is empty, too long or not a string.
    """
    if namespace is None:
        return SHARED_NAMESPACE
    # A user name that is empty by mistake must not write to the shared demos.
    if not isinstance(namespace, str) or not namespace:
        raise UsageError(f"namespace must be a user's name, or None for the shared demos, not {namespace!r}.")
    return encode_name(namespace, "namespace")


def encode_topics(topics: Iterable[str]) -> dict[str, str]:
    """Map the stored form of each topic to the topic. A single string counts as one topic."""
    return {escape_text(topic): topic for topic in ([topics] if isinstance(topics, str) else topics)}


def has_fingerprint(topic: str) -> bool:
    """Return whether `topic` has the form `name@fingerprint`."""
    name, _, fingerprint = topic.rpartition("@")
    return bool(name and fingerprint)
