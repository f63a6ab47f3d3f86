"""The idempotency ledger."""

from concurrent.futures import ThreadPoolExecutor

from self_demos.memory import UNKNOWN_OUTCOME

from .builders import DAY_SECONDS


def test_call_is_claimed_once(open_replica, set_elapsed_time):
    first, second = open_replica(), open_replica()
    with ThreadPoolExecutor(8) as pool:
        claims = list(pool.map(lambda memory: memory.ledger.begin("pay", "alice"), [first, second] * 4))
    assert sorted(claims, key=bool) == [None] + [UNKNOWN_OUTCOME] * 7
    first.ledger.finish("pay", "")
    assert second.ledger.begin("pay", "alice") == ""
    assert second.ledger.begin("pay", "bob") == UNKNOWN_OUTCOME
    set_elapsed_time(29 * DAY_SECONDS)
    assert second.ledger.begin("pay", "alice") == ""
    set_elapsed_time(31 * DAY_SECONDS)
    assert second.ledger.begin("pay", "alice") is None


def test_released_call_can_be_claimed_again(open_replica):
    first, second = open_replica().ledger, open_replica().ledger
    first.release("unclaimed")
    first.begin("pay", "alice")
    first.begin("refund", "alice")
    first.release("pay")
    assert second.begin("pay", "alice") is None
    assert second.begin("refund", "alice") == UNKNOWN_OUTCOME


def test_release_keeps_finished_call(memory):
    memory.ledger.begin("pay", "alice")
    memory.ledger.finish("pay", "paid")
    memory.ledger.release("pay")
    assert memory.ledger.begin("pay", "alice") == "paid"


def test_get_result_does_not_claim(memory, set_elapsed_time):
    ledger = memory.ledger
    assert ledger.get_result("pay", "alice") is None
    assert ledger.begin("pay", "alice") is None
    assert ledger.get_result("pay", "alice") == UNKNOWN_OUTCOME
    ledger.finish("pay", "")
    assert ledger.get_result("pay", "alice") == ""
    assert ledger.get_result("pay", "bob") == ledger.get_result("pay") == UNKNOWN_OUTCOME
    set_elapsed_time(31 * DAY_SECONDS)
    assert ledger.get_result("pay", "alice") is None
