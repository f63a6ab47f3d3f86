"""Access to the Hugging Face hub."""

MAX_TIMEOUT_SECONDS = 24 * 3600


def cap_hub_timeout() -> None:
    """Lower `HF_HUB_ETAG_TIMEOUT` to a day.

    Registry mirrors have users set it to decades. The hub's HTTP client passes it to `poll`, which raises
    `OverflowError` beyond 24 days, and the variable overrides the `etag_timeout` argument.
    """
    from huggingface_hub import constants

    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, MAX_TIMEOUT_SECONDS)
