"""The idempotency ledger, which prevents a tool call with side effects from being sent twice."""

import hashlib
import time
from typing import Any

from self_demos.memory.sql.database import Database
from self_demos.memory.sql.names import encode_namespace, escape_text, unescape_text

UNKNOWN_OUTCOME = (
    "This call was started before, and its outcome is unknown. It was not sent again. "
    "Check whether it took effect before trying it again."
)
RETENTION_SECONDS = 30 * 24 * 3600

SELECT_CLAIM = "SELECT namespace, result FROM self_demos_calls WHERE id = :id AND recorded >= :cutoff"


class Ledger:
    """Durable claims on tool calls, with their results. Every method may raise `StoreError`."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def begin(self, key: str, namespace: str | None = None) -> str | None:
        """Durably claim the call identified by `key`, before it is sent.

        Returns:
            `None` to exactly one caller, who may send the call. Any other caller gets the recorded result,
            or `UNKNOWN_OUTCOME` if there is none or the claim belongs to another namespace.
        """
        insert = """INSERT INTO self_demos_calls VALUES (:id, :namespace, :now, NULL)
            ON CONFLICT DO NOTHING RETURNING id"""
        call_id, encoded_namespace = _hash_key(key), encode_namespace(namespace)
        with self._database.begin_transaction() as transaction:
            cutoff = time.time() - RETENTION_SECONDS
            transaction.execute("DELETE FROM self_demos_calls WHERE recorded < :cutoff", cutoff=cutoff)
            if transaction.execute(insert, id=call_id, namespace=encoded_namespace, now=time.time()):
                return None
            [claim] = transaction.execute(SELECT_CLAIM, id=call_id, cutoff=cutoff)
        return _decode_result(claim, encoded_namespace)

    def finish(self, key: str, result: str) -> None:
        """Record the result of a call that `begin` allowed. An earlier result is never overwritten."""
        update = "UPDATE self_demos_calls SET result = :result WHERE id = :id AND result IS NULL"
        with self._database.begin_transaction() as transaction:
            transaction.execute(update, id=_hash_key(key), result=escape_text(result))

    def release(self, key: str) -> None:
        """Drop a claim that has no result, so that `begin` allows the call again.

        Only the caller that holds the claim may do so, for a call that will be re-run, such as that of a
        tool which called `interrupt()`. A claim with a result is left unchanged.
        """
        delete = "DELETE FROM self_demos_calls WHERE id = :id AND result IS NULL"
        with self._database.begin_transaction() as transaction:
            transaction.execute(delete, id=_hash_key(key))

    def get_result(self, key: str, namespace: str | None = None) -> str | None:
        """Return what `begin` would return, without claiming the call. `None` means that it is unclaimed."""
        encoded_namespace = encode_namespace(namespace)
        cutoff = time.time() - RETENTION_SECONDS
        claims = self._database.fetch_rows(SELECT_CLAIM, id=_hash_key(key), cutoff=cutoff)
        return _decode_result(claims[0], encoded_namespace) if claims else None

    def export(self, namespace: str | None) -> list[dict[str, Any]]:
        """Return the start `time` and the `result`, or `None`, of each call in `namespace`, oldest first."""
        select = (
            "SELECT recorded, result FROM self_demos_calls WHERE namespace = :namespace ORDER BY recorded"
        )
        rows = self._database.fetch_rows(select, namespace=encode_namespace(namespace))
        return [{"time": recorded, "result": result and unescape_text(result)} for recorded, result in rows]


def _decode_result(claim: tuple[str, str | None], reader_namespace: str) -> str:
    namespace, result = claim
    return UNKNOWN_OUTCOME if result is None or namespace != reader_namespace else unescape_text(result)


def _hash_key(key: str) -> str:
    # A key may contain a call's arguments, which are private and of any length.
    return hashlib.sha256(escape_text(key).encode()).hexdigest()
