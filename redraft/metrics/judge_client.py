"""Ask an OpenAI-compatible server (Ollama, vLLM, llama.cpp) to grade one text."""

import os
from dataclasses import field
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, PositiveInt, ValidationError

from redraft.errors import RedraftError
from redraft.hashing import digest
from redraft.settings import INTERNAL, settings
from redraft.storage import write_bytes
from redraft.tasks.files.rows import read_text

# Not OPENAI_API_KEY: a key meant for one service must not reach another by default.
KEY_VARIABLE = "REDRAFT_JUDGE_API_KEY"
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
        cache_dir: where valid replies are kept. None keeps none.
    """

    model: str = "gemma3:12b"
    url: str = "http://localhost:11434/v1"
    prompt_file: Path | None = None
    max_tokens: PositiveInt = 800
    concurrency: PositiveInt = 8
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
        if "{text}" not in (rubric := read_text(path)):
            raise RedraftError(f"{path} needs {{text}} where the passage goes.")
        return rubric

    @cached_property
    def _server(self) -> Any:
        import openai

        key = os.environ.get(KEY_VARIABLE) or "none"
        return openai.OpenAI(
            base_url=self.url, api_key=key, organization="", project="", timeout=self.timeout
        )

    def check(self) -> None:
        """Make sure that the server answers for this model, with a request of one token."""
        import openai

        try:
            self._ask("Say yes.", max_tokens=1)
        except openai.APIConnectionError as error:
            raise self._down() from error
        except openai.APIStatusError as error:
            # The body is left out, since some servers repeat the key in it.
            if error.status_code in (401, 403):
                raise RedraftError(
                    f"The judge at {self.url} wants a valid key in {KEY_VARIABLE}."
                ) from None
            if error.status_code == 404:
                raise RedraftError(
                    f"The judge at {self.url} has no model '{self.model}'. Try `ollama pull "
                    f"{self.model}`, and check that metrics.judge.url ends in /v1."
                ) from None
            raise RedraftError(
                f"The judge at {self.url} answers with HTTP {error.status_code}."
            ) from None

    def grade(self, text: str) -> Verdict | Failure:
        """A validated verdict, or why there is none. Only verdicts are cached."""
        prompt = self.rubric.replace("{text}", text)
        name = digest(self.url, self.model, self.max_tokens, prompt)
        cached = self.cache_dir and self.cache_dir / name[:2] / f"{name}.json"
        if cached and cached.exists():
            return Verdict.model_validate_json(cached.read_bytes())
        verdict = self._request(prompt)
        if cached and isinstance(verdict, Verdict):
            write_bytes(cached, verdict.model_dump_json().encode())
        return verdict

    def _request(self, prompt: str) -> Verdict | Failure:
        import openai

        schema = {"name": "verdict", "schema": Verdict.model_json_schema()}
        try:
            if len(prompt.encode()) > _SURELY_FITS and self._would_be_cut(prompt):
                return "too_long"
            reply = self._ask(
                prompt,
                self.max_tokens,
                response_format={"type": "json_schema", "json_schema": schema},
            )
            return Verdict.model_validate_json(reply.choices[0].message.content)
        except openai.APITimeoutError:
            return "failed"
        except openai.APIConnectionError:
            self.check()  # One dropped connection is a failed reply; a dead server ends the run.
            return "failed"
        except openai.APIStatusError as error:
            too_long = error.status_code in (400, 413) and any(
                w in str(error) for w in ("context", "too long")
            )
            return "too_long" if too_long else "failed"
        except (ValidationError, ValueError, AttributeError, IndexError, TypeError):
            return "failed"

    def _would_be_cut(self, prompt: str) -> bool:
        """Ollama cuts a long prompt and says nothing. Padding then adds nothing to its count."""
        padded = prompt + " a" * self.max_tokens
        usages = [self._ask(text, max_tokens=1).usage for text in (prompt, padded)]
        return (
            all(usages)
            and usages[1].prompt_tokens - usages[0].prompt_tokens < 0.9 * self.max_tokens
        )

    def _ask(self, prompt: str, max_tokens: int, **more: Any) -> Any:
        messages = [{"role": "user", "content": prompt}]
        return self._server.chat.completions.create(
            model=self.model,
            messages=messages,
            max_tokens=max_tokens,
            temperature=0,
            seed=0,
            **more,
        )

    def _down(self) -> RedraftError:
        return RedraftError(
            f"No judge answers at {self.url}. Start it (`ollama serve`), or set metrics.judge.url."
        )
