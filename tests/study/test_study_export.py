"""Exports against transformers, a real llama.cpp, and a stand-in for the Hub on loopback."""

import base64
import json
import shutil
import subprocess
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import torch
from huggingface_hub import ModelCard, constants
from model.test_against_transformers import VARIANTS, scrambled
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import AutoModelForCausalLM, AutoTokenizer

from vintagelm.cli import export as command
from vintagelm.errors import UserError
from vintagelm.inference.config import Sampling
from vintagelm.inference.sampling import generate
from vintagelm.inference.snapshot import load_model, write_snapshot
from vintagelm.inference.stock import from_stock_config, to_stock_config
from vintagelm.tokens.tokenizer import Codec, fit_bpe, fit_characters
from vintagelm.training.stored import open_job

AWKWARD = "It's “the” class—DEFINITION'LL  be 18512 naïve\n\n\tlines \r\n 日本 🙂 <|endoftext|>  "
needs_llama = pytest.mark.skipif(not shutil.which("llama-simple"), reason="needs llama.cpp")


def export(*arguments):
    command.main(list(map(str, arguments)))


def llama(program, model, *arguments):
    command = [program, "-m", model, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, stdin=subprocess.DEVNULL, check=True, timeout=120).stdout


@pytest.fixture(scope="module")
def codec(finished_run):
    return open_job(finished_run.path).shards.codec


def snapshot_of(name, codec, folder):
    config = replace(VARIANTS[name], vocab_size=codec.size + 64, context=64, mlp_width=64)
    decoder = scrambled(config).bfloat16()
    decoder.head_weight.data[codec.end_id] = 0  # so that it is never the likeliest token, at which llama.cpp stops
    write_snapshot(folder, config, decoder.state_dict(), codec, {})
    return folder


def test_the_folder_opens_in_transformers_and_has_a_card(finished_run, tmp_path):
    export(finished_run.path, "--step", 20, "--out", tmp_path / "out")
    ours, text = load_model(str(finished_run.snapshot_path(20))), AWKWARD.replace("<|endoftext|>", "")
    ids = AutoTokenizer.from_pretrained(tmp_path / "out")(text, return_tensors="pt").input_ids
    assert ids[0].tolist() == ours.codec.encode(text)
    stock = AutoModelForCausalLM.from_pretrained(tmp_path / "out", dtype=torch.float32)
    torch.testing.assert_close(stock(ids[:, :32]).logits, ours.decoder.logits(ours.decoder.hidden(ids[:, :32])))

    card = ModelCard.load(tmp_path / "out" / "README.md")
    assert card.data.library_name == "transformers"
    loss = f"{finished_run.metrics()[19]['val_loss']:.3f}"
    for fact in ("20 of 30", "3,840", loss, "pydoc (PSF License 2)", "FLOPs", "attitudes", "## Data card"):
        assert fact in card.text
    assert str(finished_run.path.parent.parent) not in card.text


def test_refusals_write_nothing(finished_run, codec, tmp_path):
    pytest.importorskip("gguf")
    damaged = shutil.copytree(finished_run.snapshot_path(10), tmp_path / "damaged") / "model.safetensors"
    damaged.write_bytes(damaged.read_bytes()[:-2] + b"\0\0")
    characters = Codec(fit_characters(iter(["abc"]), 50))
    for arguments, message in [
        ([finished_run.path, "--step", 11], "It has: 0, 1, 2"),
        ([tmp_path / "absent"], "neither a snapshot"),
        ([damaged.parent], "has changed"),
        ([damaged.parent, "--format", "gguf"], "has changed"),
        ([snapshot_of("ArceeForCausalLM", codec, tmp_path / "a"), "--format", "gguf"], "this ArceeForCausalLM"),
        ([snapshot_of("GPT2LMHeadModel", characters, tmp_path / "c"), "--format", "gguf"], "character tokenizer"),
    ]:
        with pytest.raises(UserError, match=message):
            export(*arguments, "--out", tmp_path / "exports" / "out")
    assert not list(tmp_path.glob("exports/*"))
    with pytest.raises(UserError, match="exists already"):
        export(finished_run.path, "--format", "gguf", "--out", damaged)


def test_exporting_again_keeps_the_folder_and_refuses_another_step(finished_run, tmp_path, capsys):
    export(finished_run.path, "--out", tmp_path / "out")
    (tmp_path / "out" / "README.md").write_text("Edited.")
    export(finished_run.path, "--out", tmp_path / "out")
    assert capsys.readouterr().out.endswith("is up to date.\n")
    with pytest.raises(UserError, match="exists already"):
        export(finished_run.path, "--step", 10, "--out", tmp_path / "out")
    assert (tmp_path / "out" / "README.md").read_text() == "Edited."


@needs_llama
@pytest.mark.parametrize("name", [name for name in VARIANTS if name != "ArceeForCausalLM"])
def test_llama_cpp_writes_the_same_greedy_text(name, codec, tmp_path):
    pytest.importorskip("gguf")
    folder, prompt = snapshot_of(name, codec, tmp_path / "model"), "A class definition is"
    export(folder, "--format", "gguf", "--out", tmp_path / "model.gguf")
    steps = generate(
        load_model(str(folder)).decoder, codec.encode(prompt), Sampling(tokens=16, temperature=0), codec.size
    )
    expected = codec.decode([*codec.encode(prompt), *(token for [token] in steps)])
    # Not llama-completion, whose output can be cut short when it exits on a busy machine.
    found = llama("llama-simple", tmp_path / "model.gguf", "-n", 16, f" {prompt}")
    assert found.decode(errors="replace").strip() == expected.strip()


@needs_llama
@pytest.mark.parametrize("splitting", ["own", "gpt-2"])
def test_llama_cpp_gives_the_same_ids(splitting, codec, tmp_path):
    pytest.importorskip("gguf")
    text = f" {AWKWARD}"
    if splitting == "gpt-2":
        learnt = json.loads(codec.tokenizer.to_str())["model"]
        tokenizer = Tokenizer(models.BPE(learnt["vocab"], list(map(tuple, learnt["merges"]))))
        tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.ByteLevel(False), decoders.ByteLevel()
        codec, text = Codec(tokenizer), AWKWARD
    export(snapshot_of("Qwen3ForCausalLM", codec, tmp_path / "model"), "--format", "gguf", "--out", tmp_path / "m.gguf")
    found = llama("llama-tokenize", tmp_path / "m.gguf", "--ids", "--no-escape", "--no-parse-special", "-p", text)
    assert json.loads(found) == codec.encode(AWKWARD)


@pytest.mark.parametrize("prefix", [" ", ""])
def test_the_advice_has_a_space_only_if_the_tokenizer_adds_one(prefix, tmp_path, capsys):
    pytest.importorskip("gguf")
    codec = Codec(fit_bpe(iter(["It was, it was"]), 270, prefix_space=bool(prefix)))
    export(snapshot_of("Qwen3ForCausalLM", codec, tmp_path / "model"), "--format", "gguf", "--out", tmp_path / "m.gguf")
    printed = capsys.readouterr().out
    assert f"-p '{prefix}It was'" in printed and ("with a space" in printed) == bool(prefix)


def test_biases_that_the_decoder_would_drop_are_refused():
    stock = to_stock_config(VARIANTS["Qwen3ForCausalLM"], 0) | {"model_type": "llama", "attention_bias": False}
    assert not from_stock_config(stock | {"mlp_bias": False}).bias
    with pytest.raises(UserError, match="biases"):
        from_stock_config(stock | {"mlp_bias": True})


def test_eight_bits_keep_each_weight_within_half_a_step(finished_run, tmp_path):
    gguf = pytest.importorskip("gguf")
    export(finished_run.path, "--format", "gguf", "--precision", "q8_0", "--out", tmp_path / "model.gguf")
    [stored] = [
        each for each in gguf.GGUFReader(tmp_path / "model.gguf").tensors if each.name == "blk.1.ffn_down.weight"
    ]
    weight = load_model(str(finished_run.path)).decoder.blocks[1].mlp.down.weight.numpy()
    assert stored.tensor_type.name == "Q8_0"
    assert abs(gguf.dequantize(stored.data, stored.tensor_type) - weight).max() < 0.6 * abs(weight).max() / 127


class Hub(BaseHTTPRequestHandler):
    """Takes every file inline, and keeps what it was sent."""

    def do_GET(self):
        self.answer({"id": "someone/model", "private": self.server.private})

    def do_POST(self):
        body, address = self.rfile.read(int(self.headers["Content-Length"])), f"{constants.ENDPOINT}/someone/model"
        if self.path.endswith("/repos/create"):
            self.server.created = json.loads(body)
        elif "/preupload/" in self.path:
            files = [{**each, "uploadMode": "regular", "shouldIgnore": False} for each in json.loads(body)["files"]]
            return self.answer({"files": files})
        elif "/commit/" in self.path:
            sent = [line["value"] for line in map(json.loads, body.splitlines()) if line["key"] == "file"]
            self.server.files |= {each["path"]: base64.b64decode(each["content"]) for each in sent}
        self.answer({"url": address, "commitUrl": f"{address}/commit/{'0' * 40}", "commitOid": "0" * 40})

    def answer(self, content):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(content).encode())


def test_pushing_is_private_unless_asked(finished_run, tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as hub:
        hub.private, hub.files = False, {}
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        monkeypatch.setattr(constants, "ENDPOINT", f"http://127.0.0.1:{hub.server_port}")
        for name in ("HF_HUB_DISABLE_XET", "HF_HUB_DISABLE_TELEMETRY"):
            monkeypatch.setattr(constants, name, True)
        monkeypatch.setenv("HF_TOKEN", "hf_test")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        try:
            with pytest.raises(UserError, match="is public"):
                export(finished_run.path, "--out", tmp_path / "refused", "--push", "someone/model")
            assert not hub.files
            hub.private = True
            export(finished_run.path, "--out", tmp_path / "out", "--push", "someone/model")
        finally:
            hub.shutdown()
    assert hub.created.get("private") or hub.created.get("visibility") == "private"
    assert hub.files == {path.name: path.read_bytes() for path in (tmp_path / "out").iterdir()}
