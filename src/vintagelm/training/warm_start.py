"""`init_from`: starting a run from a trained model, whose shape and tokenizer replace the configured ones."""

import logging
import shutil
from dataclasses import replace

from filelock import FileLock

from vintagelm.errors import require
from vintagelm.inference.snapshot import load_model, write_snapshot
from vintagelm.training.config import Config
from vintagelm.training.run import Run

log = logging.getLogger(__name__)


def adopt(config: Config, run: Run) -> Config:
    """The run keeps its own copy of the model, since the source may move, vanish or train on."""
    run.path.mkdir(parents=True, exist_ok=True)
    with FileLock(run.path / ".initial.lock"):  # under torchrun, every rank comes here at once
        if not run.started() and run.read("initial/snapshot").get("source") != config.init_from:
            source = load_model(str(config.init_from))
            log.info("Starting from %s, with its shape and tokenizer.", source.folder)
            shutil.rmtree(run.initial_path, ignore_errors=True)
            weights = source.decoder.state_dict()
            write_snapshot(run.initial_path, source.decoder.config, weights, source.codec, {"source": config.init_from})
    if not run.initial_path.exists():
        return config  # a run that began from nothing, which will refuse the change

    initial = load_model(str(run.initial_path))
    shape, context = initial.decoder.config, config.train.context
    require(
        shape.positions == "rope" or context <= shape.context,
        f"{config.init_from} has learnt {shape.context} positions, so model.context cannot be {context}.",
    )
    tokenizer = str(run.initial_path / "tokenizer.json")
    return replace(
        config,
        model=replace(shape, context=max(shape.context, context), dropout=config.model.dropout),
        tokenizer=replace(config.tokenizer, path=tokenizer, end_token=initial.codec.end_token),
    )
