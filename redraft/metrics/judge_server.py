"""Talk to an OpenAI-compatible server, in the dialect that its model accepts."""

import os
from typing import Any

from redraft.errors import RedraftError

# Not OPENAI_API_KEY: a key meant for one service must not reach another by default.
KEY_VARIABLE = "REDRAFT_JUDGE_API_KEY"
# The client waits as the server asks, or else up to 8 seconds a try: over a minute in all.
RETRIES_WHEN_BUSY = 12


class Server:
    """Its errors end the run. A request that fails for one text raises ``openai``'s own."""

    def __init__(self, url: str, model: str, timeout: float) -> None:
        import openai

        self.url, self.model, self._key = url, model, os.environ.get(KEY_VARIABLE)
        self._client = openai.OpenAI(
            base_url=url, api_key=self._key or "none", organization="", project="", timeout=timeout
        )
        self._refused: set[str] = set()

    def reason(self, error: Any) -> str:
        """The status and the server's own words, without the key, which some repeat."""
        words = str(
            error.body.get("message", error.body) if isinstance(error.body, dict) else error.body
        )
        words = words.replace(self._key, "[key]") if self._key else words
        return f"HTTP {error.status_code}: {words:.300}"

    def ask(self, messages: list[dict[str, str]], max_tokens: int, **more: Any) -> Any:
        """A chat completion, as greedy as the model allows."""
        import openai

        while True:
            limit = "max_completion_tokens" if "max_tokens" in self._refused else "max_tokens"
            wishes = {"temperature": 0, "seed": 0, limit: max_tokens}
            wishes = {name: x for name, x in wishes.items() if name not in self._refused}
            try:
                return self._create(model=self.model, messages=messages, **wishes, **more)
            except openai.APIStatusError as error:
                words = self.reason(error).lower()
                named = {name for name in ("max_tokens", "temperature", "seed") if name in words}
                if not (named & wishes.keys() and ("support" in words or "permitted" in words)):
                    self._raise_if_hopeless(error)
                    raise
                self._refused |= named

    def _create(self, **request: Any) -> Any:
        import openai

        try:
            return self._client.chat.completions.create(**request)
        except openai.RateLimitError:
            patient = self._client.with_options(max_retries=RETRIES_WHEN_BUSY)
            return patient.chat.completions.create(**request)

    def _raise_if_hopeless(self, error: Any) -> None:
        causes = {
            # No reason is shown here, since it may hold a part of the key.
            401: f"wants a valid key in {KEY_VARIABLE}.",
            403: f"wants a valid key in {KEY_VARIABLE}.",
            404: f"has no model '{self.model}'. Try `ollama pull {self.model}`, and check that "
            "metrics.judge.url ends in /v1.",
            429: f"keeps turning requests away ({self.reason(error)}). Its replies so far are "
            "kept. Lower metrics.judge.concurrency, or run the command again later.",
        }
        if error.status_code in causes:
            raise RedraftError(f"The judge at {self.url} {causes[error.status_code]}") from None
