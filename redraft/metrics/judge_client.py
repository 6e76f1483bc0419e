"""Ask an OpenAI-compatible server (Ollama, vLLM, llama.cpp) to grade one text."""

import warnings
from contextlib import suppress
from dataclasses import field
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, ValidationError

from redraft.errors import RedraftError, printable
from redraft.hashing import digest
from redraft.metrics.judge_server import KEY_VARIABLE, Server
from redraft.settings import INTERNAL, Length, settings
from redraft.storage import write_bytes
from redraft.tasks.files.rows import read_text

# Some models refuse to write fewer tokens.
_SHORTEST_REPLY = 16
# A prompt of fewer bytes fits, with its reply, in the smallest context that a server defaults to.
_SURELY_FITS = 2500

Failure = Literal["failed", "too_long"]


class Grade(BaseModel):
    model_config = ConfigDict(strict=True, json_schema_extra={"additionalProperties": False})
    reasoning: Annotated[str, Field(json_schema_extra={"maxLength": 300})]
    score: Annotated[int, Field(ge=1, le=10)]


class Verdict(BaseModel):
    model_config = ConfigDict(json_schema_extra={"additionalProperties": False})
    clarity: Grade
    grammaticality: Grade
    factuality: Grade
    style: Grade
    creativity: Grade


@settings
class JudgeClient:
    """The options of ``metrics.judge``.

    Attributes:
        prompt_file: a rubric in place of ours, with ``{text}`` where the passage goes.
        system: a system message, to go before the rubric.
        cache_dir: where valid replies are kept. None keeps none.
    """

    model: str = "gemma3:12b"
    url: str = "http://localhost:11434/v1"
    prompt_file: Path | None = None
    system: str | None = None
    max_tokens: Length = 800
    concurrency: Annotated[int, Field(ge=1, le=256)] = 8
    timeout: PositiveFloat = 600
    cache_dir: Path | None = field(default=None, metadata=INTERNAL)

    def __post_init__(self) -> None:
        address = urlsplit(self.url)
        if address.username or address.password or address.query:
            raise RedraftError(
                f"metrics.judge.url is saved with the run. Put its key in {KEY_VARIABLE}."
            )

    @cached_property
    def rubric(self) -> str:
        path = self.prompt_file or Path(__file__).with_name("rubric.txt")
        if "{text}" not in (rubric := read_text(path.expanduser())):
            raise RedraftError(f"{path} needs {{text}} where the passage goes.")
        return rubric

    @cached_property
    def _server(self) -> Server:
        return Server(self.url, self.model, self.timeout)

    def check(self) -> None:
        """Make sure that the server takes the request that every text will make."""
        import openai

        try:
            reply = self._ask(self.rubric.replace("{text}", "It is a fine day."), self.max_tokens)
        except openai.APIConnectionError as error:
            raise RedraftError(
                f"No judge answers at {self.url}. Start it (`ollama serve`), or set "
                "metrics.judge.url."
            ) from error
        except openai.APIStatusError as error:
            reason = self._server.reason(error)
            raise RedraftError(f"The judge at {self.url} answers with {reason}") from None
        if not _content(reply):
            raise RedraftError(
                f"The judge at {self.url} gives empty replies. A model that reasons first needs a "
                "higher metrics.judge.max_tokens."
            )

    def grade(self, text: str) -> Verdict | Failure:
        """A validated verdict, or why there is none. Only verdicts are cached."""
        prompt = self.rubric.replace("{text}", text)
        name = digest(self.url, self.model, self.max_tokens, prompt, *filter(None, [self.system]))
        cached = self.cache_dir and self.cache_dir / name[:2] / f"{name}.json"
        if cached:
            with suppress(FileNotFoundError, ValidationError):  # A damaged one is asked anew.
                return Verdict.model_validate_json(cached.read_bytes())
        verdict = self._request(prompt)
        if cached and isinstance(verdict, Verdict):
            write_bytes(cached, verdict.model_dump_json().encode())
        return verdict

    def _request(self, prompt: str) -> Verdict | Failure:
        import openai

        try:
            size = len((prompt + (self.system or "")).encode())
            if size > _SURELY_FITS and self._would_be_cut(prompt):
                return "too_long"
            return Verdict.model_validate_json(_content(self._ask(prompt, self.max_tokens)))
        except openai.APITimeoutError:
            cause = f"no reply in {self.timeout:g} seconds"
        except openai.APIConnectionError:
            self.check()  # One dropped connection is a failed reply; a dead server ends the run.
            cause = "the connection dropped"
        except openai.APIStatusError as error:
            cause = self._server.reason(error)
            if error.status_code in (400, 413) and ("context" in cause or "too long" in cause):
                return "too_long"
        except ValueError:
            cause = "the reply is not five scores in JSON"
        warnings.warn(printable(f"The judge failed on a text: {cause}"), stacklevel=1)
        return "failed"

    def _would_be_cut(self, prompt: str) -> bool:
        """Ollama cuts a long prompt and says nothing. Padding then adds nothing to its count."""
        padded = prompt + " a" * self.max_tokens
        usages: list[Any] = [
            getattr(self._ask(t, _SHORTEST_REPLY), "usage", None) for t in (prompt, padded)
        ]
        return (
            all(usages)
            and usages[1].prompt_tokens - usages[0].prompt_tokens < 0.9 * self.max_tokens
        )

    def _ask(self, prompt: str, max_tokens: int) -> Any:
        turns = {"system": self.system, "user": prompt}
        messages = [{"role": role, "content": text} for role, text in turns.items() if text]
        schema = {"name": "verdict", "schema": Verdict.model_json_schema()}
        form = {"type": "json_schema", "json_schema": schema}
        return self._server.ask(messages, max_tokens, response_format=form)


def _content(reply: Any) -> str:
    choices = getattr(reply, "choices", None)
    return (choices and choices[0].message and choices[0].message.content) or ""
