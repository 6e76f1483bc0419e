import json
import os
import shutil
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from support import free_port, run, shell, values

from redraft import RedraftError
from redraft.backbones import hub
from redraft.metrics import Judge
from redraft.metrics.judge import ASPECTS

OFFLINE = (
    "task=text task.path=a.txt correction=none metrics=judge metrics.gen_ppl=null "
    "metrics.similarity=null"
)


def verdict(score):
    return json.dumps({aspect: {"reasoning": "Because.", "score": score} for aspect in ASPECTS})


class Stub(BaseHTTPRequestHandler):
    """The passage says how to answer. Like Ollama, it silently reads 2,000 words at most."""

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        prompt, key = body["messages"][-1]["content"], self.headers["Authorization"]
        self.server.seen.append((prompt, key, body))
        replies = {
            "SEVEN": verdict(7),
            "PROSE": "Nice!",
            "ELEVEN": verdict(11),
            "TRUE": verdict(True),
            "HALF": "{}",
            "NULL": None,
        }
        content = next(
            (reply for word, reply in replies.items() if f"\n{word}" in prompt), verdict(3)
        )
        if "TOGETHER" in prompt:
            self.server.meeting.wait(20)
        status = {"missing": 404, "locked": 401}.get(
            body["model"], 500 if "CRASH" in prompt else 400 if "REFUSE" in prompt else 200
        )
        reply = {
            "choices": [{"message": {"content": content}}],
            "usage": {"prompt_tokens": min(len(prompt.split()), 2000)},
        }
        error = {"error": {"message": f"exceeds the context size; your key is {key}"}}
        for name in {"max_tokens", "temperature"} & body.keys() if body["model"] == "new" else ():
            status, error = 400, {"error": {"message": f"Unsupported parameter: '{name}'."}}
        if body["model"] == "plain":
            status, error = 400, {"error": {"message": f"No json_schema here, {key}."}}
        if body["model"] == "mute":
            reply["choices"][0]["message"]["content"] = ""
        if "SWAMPED" in prompt or ("BUSY" in prompt and len(self.server.seen) < 7):
            status, error = 429, {"error": {"message": "Slow down."}}
        self.send_response(status)
        self.send_header("retry-after-ms", "1")
        self.send_header("Content-Type", "application/json")
        self.send_header("x-should-retry", str(status == 429).lower())
        self.end_headers()
        self.wfile.write(json.dumps(reply if status == 200 else error).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Stub) as stub:
        stub.seen, stub.meeting, stub.url = (
            [],
            threading.Barrier(3),
            f"http://127.0.0.1:{stub.server_port}/v1",
        )
        threading.Thread(target=stub.serve_forever, args=(0.01,), daemon=True).start()
        yield stub
        stub.shutdown()


def test_failed_replies_are_counted_and_never_averaged(server):
    texts = [
        "SEVEN",
        "fine",
        "PROSE",
        "ELEVEN",
        "TRUE",
        "HALF",
        "NULL",
        "CRASH",
        "REFUSE",
        "word " * 1500,
        " ",
    ]
    result = Judge(url=server.url)(texts)
    assert [
        result[name].item() for name in ("judge", "judge_style", "judge_failed", "judge_too_long")
    ] == [5, 5, 6, 2]


def test_a_long_text_that_fits_is_graded(server):
    assert Judge(url=server.url)(["word " * 600])["judge"] == 3


def test_reasoning_comes_before_the_score(server):
    Judge(url=server.url)(["fine"])
    schema = server.seen[0][2]["response_format"]["json_schema"]
    assert schema["name"] and list(schema["schema"]["$defs"]["Grade"]["properties"]) == [
        "reasoning",
        "score",
    ]


def test_requests_run_together_and_only_valid_replies_are_cached(server):
    texts = ["TOGETHER 1", "TOGETHER 2", "TOGETHER 3", "PROSE"]
    for _ in range(2):
        assert Judge(url=server.url, cache_dir="cache")(texts)["judge_failed"] == 1
    assert len(server.seen) == 5


def test_a_users_rubric_is_sent(server):
    Path("rubric.txt").write_text('Grade as {"json"}: {text}')
    Judge(url=server.url, prompt_file="rubric.txt")(["{text} mine"])
    assert server.seen[0][0] == 'Grade as {"json"}: {text} mine'


def test_a_judge_that_cannot_serve_is_found_before_decoding(server, monkeypatch):
    monkeypatch.setenv("REDRAFT_JUDGE_API_KEY", "sk-secret")
    Path("a.txt").write_text("fine\n")
    problems = {
        f"url=http://127.0.0.1:{free_port()}/v1": "No judge answers",
        f"url={server.url} metrics.judge.model=missing": "has no model 'missing'",
        f"url={server.url} metrics.judge.model=locked": "wants a valid key",
        f"url={server.url} metrics.judge.model=plain": r"400: No json_schema here, Bearer \[key",
        f"url={server.url} metrics.judge.model=mute": "gives empty replies",
        f"url={server.url}?key=sk-secret": "Put its key in",
    }
    for option, message in problems.items():
        with pytest.raises(RedraftError, match=message) as raised:
            run("evaluate", f"{OFFLINE} metrics.judge.{option}")
        assert "sk-secret" not in str(raised.value) and not Path("run").exists()


def test_the_key_reaches_the_server_and_no_file(server, monkeypatch):
    monkeypatch.setenv("REDRAFT_JUDGE_API_KEY", "sk-secret")
    Path("a.txt").write_text("SEVEN\nPROSE\n")
    result = values(run("evaluate", f"{OFFLINE} metrics.judge.url={server.url} logger=wandb"))
    assert (result["final/judge"], result["final/judge_failed"]) == (7, 1)
    assert {key for _, key, _ in server.seen} == {"Bearer sk-secret"}
    assert not [
        path for path in Path().rglob("*") if path.is_file() and b"sk-secret" in path.read_bytes()
    ]


def test_a_model_that_refuses_the_usual_parameters_is_asked_without_them(server):
    assert Judge(url=server.url, model="new", system="Be fair.")(["SEVEN"])["judge"] == 7
    request = server.seen[-1][2]
    assert request["max_completion_tokens"] == 800
    assert request["messages"][0] == {"role": "system", "content": "Be fair."}


def test_a_busy_server_is_waited_for_and_never_scored(server):
    assert Judge(url=server.url)(["BUSY"])["judge"] == 3
    with pytest.raises(RedraftError, match="HTTP 429: Slow down"):
        Judge(url=server.url)(["SWAMPED"])


def test_a_run_with_no_verdict_fails(server):
    Path("a.txt").write_text("NULL\nCRASH\n")
    with pytest.raises(RedraftError, match="graded no text: 2 requests failed"):
        run("evaluate", f"{OFFLINE} metrics.judge.url={server.url}")


def test_a_damaged_reply_in_the_cache_is_asked_again(server):
    for _ in range(2):
        assert Judge(url=server.url, cache_dir="cache")(["SEVEN"])["judge"] == 7
        next(Path("cache").rglob("*.json")).write_text('{"clar')
    assert len(server.seen) == 2


def test_a_key_for_another_service_is_not_sent(server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-other")
    Judge(url=server.url)(["fine"])
    assert server.seen[0][1] == "Bearer none"


@pytest.mark.skipif(not shutil.which("ollama"), reason="Ollama is not installed")
def test_a_real_ollama(tmp_path):
    host = f"127.0.0.1:{free_port()}"
    settings = {
        "HOST": host,
        "MODELS": str(tmp_path / "models"),
        "NO_CLOUD": "1",
        "CONTEXT_LENGTH": "2048",
    }
    env = (
        os.environ
        | {"HOME": str(tmp_path)}
        | {f"OLLAMA_{name}": value for name, value in settings.items()}
    )
    weights = shutil.copytree(
        hub.locate("HuggingFaceTB/SmolLM2-135M-Instruct"), tmp_path / "weights"
    )
    Path("Modelfile").write_text(f"FROM {weights}\nPARAMETER num_thread 1\n")
    with subprocess.Popen(
        ["ollama", "serve"], env=env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as ollama:
        try:
            for _ in range(100):
                if subprocess.run(["ollama", "list"], env=env, capture_output=True).returncode == 0:
                    break
                time.sleep(0.2)
            shell(["ollama", "create", "tiny", "-f", "Modelfile"], env=env)
            judge = Judge(model="tiny", url=f"http://{host}/v1")
            judge.client.check()
            result = judge(
                ["The river rose overnight, and the bridge was closed.", "many words " * 1200]
            )
        finally:
            ollama.terminate()
    assert 1 <= result["judge"] <= 10
    assert (result["judge_failed"], result["judge_too_long"]) == (0, 1)
