import json
import math
import shutil
from collections import Counter
from types import SimpleNamespace

import pytest
import torch
import transformers

from vintagelm.analysis.evaluation.compression import Passage, bits_per_byte, draw_passages
from vintagelm.analysis.evaluation.cutoff import probe_cutoff, read_probes
from vintagelm.analysis.evaluation.models import OwnModel, TransformersModel, open_model
from vintagelm.analysis.evaluation.variety import measure_variety
from vintagelm.cli import main
from vintagelm.errors import UserError
from vintagelm.inference.config import Sampling
from vintagelm.tokens.tokenizer import Codec, fit_characters

TEXT = "A class definition defines a class object, naïvely — and the suite is then executed in a new frame. " * 2


@pytest.fixture
def snapshot(finished_run):
    return finished_run.snapshot_path(30)


def run_eval(out, *arguments):
    with pytest.raises(SystemExit) as ending:
        main(["eval", *map(str, arguments), "--out", str(out)])
    return ending.value.code or json.loads((out / "eval.json").read_text())["results"]


def foreign(folder, snapshot, network):
    network.save_pretrained(folder)
    for name in ("tokenizer.json", "tokenizer_config.json"):
        shutil.copy(snapshot / name, folder)
    return str(folder)


def gpt_neo():
    sizes = {"vocab_size": 384, "hidden_size": 16, "num_heads": 2, "num_layers": 2, "max_position_embeddings": 40}
    config = transformers.GPTNeoConfig(**sizes, attention_types=[[["global", "local"], 1]], bos_token_id=0)
    return transformers.GPTNeoForCausalLM(config).eval()


def test_bits_equal_the_loss_of_transformers(snapshot):
    model, stock = open_model(str(snapshot)), transformers.AutoModelForCausalLM.from_pretrained(snapshot).float()
    texts = ["A class", "the suite is then executed"]
    rows = [torch.tensor([[model.codec.end_id, *model.codec.encode(text)]]) for text in texts]
    expected = [stock(row, labels=row).loss.item() * (row.shape[1] - 1) / math.log(2) for row in rows]
    assert isinstance(model, OwnModel) and model.bits(texts) == pytest.approx(expected, rel=1e-4)


def test_every_token_of_a_long_text_counts_once(snapshot):
    model = open_model(str(snapshot))
    model.losses = lambda inputs, targets: targets.clamp(min=0) * math.log(2)  # a token costs its id
    assert len(model.codec.encode(TEXT)) > 3 * model.context
    assert model.bits([TEXT])[0] == pytest.approx(sum(model.codec.encode(TEXT)))


def test_both_backends_give_the_same_bits_and_samples(snapshot):
    ours, theirs = open_model(str(snapshot)), TransformersModel(snapshot, {})
    settings = Sampling(tokens=15, samples=3, banned=(5, 6))
    assert theirs.bits([TEXT]) == pytest.approx(ours.bits([TEXT]), rel=1e-4)
    assert theirs.complete("A class", settings) == ours.complete("A class", settings)


def test_what_a_tokenizer_cannot_spell_is_not_free():
    model = SimpleNamespace(codec=Codec(fit_characters(iter(["ab"]), 10)), bits=lambda texts: [0.0] * len(texts))
    assert bits_per_byte(model, [Passage("", "abé")]).value == 16 / 4


def test_passages_do_not_depend_on_the_order():
    documents = [Passage(str(number), f"{number} " * 30) for number in range(100)]
    drawn = draw_passages(documents, 1000)
    assert drawn == draw_passages(reversed(documents), 1000)
    assert 1000 <= sum(len(passage.text) for passage in drawn) < 1100


def test_variety():
    found = measure_variety(["a b c d A b c d, a b c d a b c d", "e f g h i"])
    assert found == {"looping": 0.5, "repeated_phrases": 1 - 6 / 15, "distinct_pairs": 8 / 19, "words": 10.5}


@pytest.mark.parametrize(("knows_until", "verdict"), [(0, "inconclusive"), (1900, "holds"), (1950, "fails")])
def test_the_verdict_on_a_model_whose_knowledge_is_known(knows_until, verdict):
    probes = read_probes(None)
    known = {sentence for probe in probes if probe.decade < knows_until for sentence in probe.true}
    noise = torch.Generator().manual_seed(0)
    bits = lambda texts: [50 - 9 * (text in known) + torch.randn((), generator=noise).item() for text in texts]  # noqa: E731
    assert probe_cutoff(SimpleNamespace(bits=bits), probes, 1900)["verdict"] == verdict


def test_word_frequency_alone_answers_no_probe():
    for probe in read_probes(None):
        assert Counter(" ".join(probe.true).split()) == Counter(" ".join(probe.false).split())
        assert not set(probe.true) & set(probe.false)


@pytest.mark.parametrize(
    "content", ["", "version: 1", "- a", "version: 1\npairs: [[1900, _ x, a, b, c, d]]", "[" * 600]
)
def test_a_bad_file_of_probes(tmp_path, content):
    (tmp_path / "probes.yaml").write_text(content)
    with pytest.raises(UserError, match=r"probes\.yaml"):
        read_probes(tmp_path / "probes.yaml")


def test_all_snapshots_of_a_run(finished_run, tmp_path):
    results = run_eval(tmp_path, finished_run.path, "--all-snapshots", "--samples", 0)
    assert len(results) == len(finished_run.snapshots())
    first, last = results[0]["bits_per_byte"], results[-1]["bits_per_byte"]
    assert last["low"] < last["value"] < last["high"] < first["low"]
    assert last["value"] == pytest.approx(finished_run.summary()["val_bpb"], rel=0.1)
    assert "step-000030 (" in (tmp_path / "cutoff.html").read_text()


def test_another_architecture_on_given_text(snapshot, tmp_path):
    name = foreign(tmp_path / "neo", snapshot, gpt_neo())
    (tmp_path / "plain.txt").write_text(f"{TEXT}\n{TEXT}")
    (tmp_path / "saved.txt").write_text(f"{TEXT}\r\n{TEXT}\r\n", "utf-16")
    plain, saved = (
        run_eval(tmp_path, name, "--text", tmp_path / file, "--samples", 2)[0] for file in ("plain.txt", "saved.txt")
    )
    assert plain == saved and len(plain["samples"]) == 2
    uniform = len(open_model(name).codec.encode(f"{TEXT}\n{TEXT}".strip())) * math.log2(384)
    assert plain["bits_per_byte"]["value"] == pytest.approx(uniform / (2 * len(TEXT.encode())), rel=0.02)
    assert "--text" in run_eval(tmp_path, name, "--text", tmp_path / "absent.txt")


def test_models_that_cannot_be_trusted_are_refused(snapshot, tmp_path):
    sizes = {"vocab_size": 384, "hidden_size": 16, "num_attention_heads": 2, "num_hidden_layers": 1}
    encoder = transformers.BertForMaskedLM(transformers.BertConfig(**sizes, initializer_range=0.5))
    with pytest.raises(UserError, match="not causal"):
        open_model(foreign(tmp_path / "bert", snapshot, encoder))

    folder = tmp_path / "neo"
    foreign(folder, snapshot, gpt_neo())
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"tie_word_embeddings": False}))
    with pytest.raises(UserError, match="lacks the weight lm_head"):
        open_model(str(folder))

    (folder / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    code = {"model_type": "own", "auto_map": {"AutoConfig": "own.Config", "AutoModelForCausalLM": "own.Model"}}
    (folder / "config.json").write_text(json.dumps(config | code))
    with pytest.raises(UserError, match="cannot load"):
        open_model(str(folder))
    assert not (tmp_path / "ran").exists()

    (folder / "model.safetensors").rename(folder / "pytorch_model.bin")
    with pytest.raises(UserError, match="no safetensors"):
        open_model(str(folder))
