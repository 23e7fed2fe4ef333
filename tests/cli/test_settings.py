import pytest

from runs import ROOT
from vintagelm.cli._settings import read_settings
from vintagelm.errors import UserError


def config(*overrides):
    return read_settings(["experiment=books", "data.path=books", *overrides])[0].config


def options(group):
    return sorted(path.stem for path in (ROOT / "conf" / group).glob("*.yaml") if path.stem != "base")


@pytest.mark.parametrize("experiment", options("experiment"))
def test_every_experiment_composes(experiment):
    requests = read_settings([f"experiment={experiment}", "data.path=books"])
    assert requests
    assert all(request.config.run_dir.startswith(f"runs/{experiment}_") for request in requests)


@pytest.mark.parametrize(
    ("model", "parameters"),
    {
        "vintage340m": 336_897_024,
        "constrained7m": 6_987_008,
        "gpt250k": 251_520,
        "gpt2m": 1_835_136,
        "gpt3m": 3_233_280,
    }.items(),
)
def test_published_shapes_come_out_exactly(model, parameters):
    import torch

    from vintagelm.model.decoder import Decoder

    shape = config(f"model={model}", "tokenizer.kind=char").model
    with torch.device("meta"):
        assert sum(each.numel() for each in Decoder(shape).parameters()) == shape.parameters == parameters


@pytest.mark.parametrize("model", [name for name in options("model") if name[0].isdigit()])
def test_the_ladder_is_named_by_size(model):
    size = float(model[:-1]) * {"k": 1e3, "m": 1e6, "b": 1e9}[model[-1]]
    assert config(f"model={model}").model.parameters == pytest.approx(size, rel=0.1)


def test_vintage340m_carries_the_published_run():
    settings = read_settings(["experiment=vintage340m"])[0].config
    assert (settings.train.context, settings.train.batch_size, settings.train.epochs) == (4096, 120, 2)
    assert (settings.tokenizer.vocab_size, settings.model.family) == (32_000, "llama")
    second = read_settings(["experiment=vintage340m_qwen3"])[0].config
    assert (second.model.family, second.model.head_width, second.model.parameters) == ("qwen3", 128, 336_902_144)
    assert (second.data, second.train, second.optim) == (settings.data, settings.train, settings.optim)


@pytest.mark.parametrize(
    ("override", "message"),
    {
        "train.stpes=5": "no setting train.stpes. Did you mean train.steps",
        "+train.stpes=5": "no setting train.stpes",
        "+optim.rate=5": "no setting optim.rate",
        "experimnt=books": "Did you mean experiment",
        "model=9m": "no model/9m. Choose from: .*5m",
        "model.heads=5": "model.heads=5 does not divide model.width=256",
        "model.kv_heads=3": "model.kv_heads=3 does not divide",
        "model.norm=layer": "No stock transformers class",
        "optim.lr=fast": "optim.lr=fast is not valid",
        "optim.lr=nan": "optim.lr must be above zero",
        "train.batch_size=0": "train.batch_size must be above zero",
        "train.micro_batch_size=big": "train.micro_batch_size=big is not valid: .*integer.*'auto'",
        "train.context=512": "longer than model.context",
        "tokenizer.vocab_size=100": "no room for the 256 bytes",
        "data.weights.own=2": r"\+data.weights.own=",
        "optim.lr=0.1,0.2": "multirun",
        "train.steps": "train.steps is not of the form KEY=VALUE",
        "model=5": "takes a name, as in model=5m",
        "logger=true": "takes a name",
        "train=5": "train=5 is not valid",
    }.items(),
)
def test_a_bad_setting_is_named(override, message):
    with pytest.raises(UserError, match=message):
        config(override)


def test_a_length_on_the_command_line_replaces_the_experiments():
    train = config("train.tokens=1e6").train
    assert (train.steps, train.tokens, train.epochs) == (None, 1_000_000, None)
    with pytest.raises(UserError, match="exactly one"):
        config("train.tokens=1000", "train.steps=5")


@pytest.mark.parametrize("path", ["~/books", "my books, 1st éd. (old)", "it's", "a=b", "1900", "back\\slash\\", "[x]"])
def test_paths_are_taken_as_typed(path):
    assert config(f"data.path={path}").data.path == path


def test_the_run_is_named_by_what_changes_its_result():
    named = config("optim.lr=0.01", "model=1m", "trainer.devices=2", "checkpoint.every=5").run_dir
    assert named == config("model=1m", "compile=false", "optim.lr=0.01").run_dir
    assert named == "runs/books_data.path=books_model=1m_optim.lr=0.01"
