import json
from dataclasses import replace

import numpy as np
import pytest

from runs import Lab
from vintagelm.training.run import Run


@pytest.fixture(scope="session")
def base_config(tmp_path_factory):
    folder = tmp_path_factory.mktemp("base")
    return Lab(folder, folder).config()


@pytest.fixture
def made_up_run(base_config, tmp_path):
    """A run directory with a given curve and result, without training."""

    def make(name, losses=None, *, width=32, steps=100, loss=2.0, lr=0.02, seed=0, epochs=0.5, digest="d", **summary):
        if losses is None:
            losses = loss + (np.log(384) - loss) / np.arange(1, min(steps, 200) + 1)
        config = replace(
            base_config,
            seed=seed,
            model=replace(base_config.model, width=width),
            train=replace(base_config.train, steps=steps),
            optim=replace(base_config.optim, lr=lr),
        )
        run, size, batch = Run(tmp_path / "runs" / name), config.model.parameters, config.train.step_tokens
        run.save_config(config)
        run.write("data", {"digest": digest, "path": f"/absent/corpus-{digest[0]}/tokens", "path_from_run": "absent"})
        loss = loss(size, steps * batch) if callable(loss) else loss
        measured = {"val_loss": loss, "val_bpb": loss / 2}
        rows = [
            {"step": step, "tokens": step * batch, "loss": each, "lr": lr, "grad_norm": 1.0, "tokens_per_s": 1e4}
            for step, each in enumerate(losses, 1)
        ]
        if rows:
            rows[-1] |= measured
        run.metrics_path.write_text("".join(json.dumps(row) + "\n" for row in rows))
        length = {"steps": steps, "planned_steps": steps, "tokens": steps * batch, "flops": 6.0 * size * steps * batch}
        run.write("summary", {"status": "finished", "parameters": size, "epochs": epochs} | length | measured | summary)
        run.write("expectations", {"vocab_size": 384, "steps": steps, "warmup_steps": 5, "epoch_steps": steps / epochs})
        return run

    return make
