"""A snapshot as a Hugging Face folder with a model card, and pushing that to the Hub."""

import shutil
from pathlib import Path
from typing import Any

import yaml

from vintagelm.corpus.card import CARD, markdown_table
from vintagelm.corpus.sources import SOURCES
from vintagelm.errors import UserError, require
from vintagelm.files import atomic
from vintagelm.inference.record import verified_record
from vintagelm.lexicon.config import LEXICON
from vintagelm.lexicon.prompts import run_of
from vintagelm.training.job import Job
from vintagelm.training.run import SNAPSHOT_RECORD
from vintagelm.training.stored import open_job

WARNING = (
    "The model repeats the beliefs and attitudes of its training text and of that text's period, including racist, "
    "sexist and other prejudiced ones, and outdated science and medicine. It has not been tuned to follow "
    "instructions or to be safe, and it can reproduce passages of its sources. It is meant for study."
)


def require_unused(target: Path) -> None:
    require(not target.exists(), f"{target} exists already. Remove it, or give another --out.")


def export_folder(snapshot: Path, target: Path) -> bool:
    """False if this snapshot has been exported there already. That folder is left as it is, with any edited card."""
    record, run = verified_record(snapshot), run_of(snapshot)
    if (target / "README.md").is_file() and (target / SNAPSHOT_RECORD).is_file() and verified_record(target) == record:
        return False
    require_unused(target)
    if not run or "step" not in record:
        raise UserError(f"The model card is made from the run. Name a snapshot in one, not {snapshot}.")
    job = open_job(run.path)
    card = model_card(job, record)
    with atomic(target) as folder:
        folder.mkdir()
        for name in [*record["xxh128"], SNAPSHOT_RECORD]:
            shutil.copyfile(snapshot / name, folder / name)
        if (job.shards.folder / LEXICON).exists():  # prompts need it
            shutil.copyfile(job.shards.folder / LEXICON, folder / LEXICON)
        (folder / "README.md").write_text(card, encoding="utf-8")
    return True


def model_card(job: Job, record: dict[str, Any]) -> str:
    """It names no path of the machine, since it may be published."""
    config, model, step = job.config, job.model, record["step"]
    used = [stream.source for stream, share in zip(job.order.streams, job.order.shares, strict=True) if share]
    licences = {name: SOURCES[name].licence if name in SOURCES else "not recorded" for name in used}
    rows = job.run.metrics()[:step]
    validated = next((row for row in reversed(rows) if row.get("val_loss") is not None), None)
    seconds = sum(config.train.step_tokens / row["tokens_per_s"] for row in rows if row.get("tokens_per_s"))
    facts = {
        "Architecture": f"{model.family}, {model.layers} layers of width {model.width}, context {model.context:,}",
        "Parameters": f"{model.parameters:,}",
        "Step": f"{step:,} of {job.steps:,}",
        "Tokens read": f"{record['tokens']:,} ({step / job.epoch_steps:.2f} epochs)",
        "Compute": f"{job.flops(step):.3g} FLOPs (6ND), {seconds / 3600:.3g} hours of training steps",
        "Optimizer": f"{config.optim.kind}, peak rate {config.optim.lr:g}, seed {config.seed}",
        "Training loss": f"{record['loss']:.3f}" if "loss" in record else None,
        "Validation loss": validated
        and f"{validated['val_loss']:.3f}, {validated['val_bpb']:.3f} bits per byte, at step {validated['step']:,}",
        "Sources": ", ".join(f"{name} ({licence})" for name, licence in licences.items()),
        "Starting point": config.init_from and "another model, whose own text, cutoff and licence apply as well",
    }
    header = {"library_name": "transformers", "pipeline_tag": "text-generation", "tags": ["vintagelm"]}
    restricted = [name for name in used if name in SOURCES and not SOURCES[name].commercial]
    data_card = job.shards.folder / CARD  # it states the cutoff that the text was really built with
    parts = [
        f"---\n{yaml.safe_dump(header)}---",
        "# A language model trained with vintagelm",
        f"**Warning.** {WARNING}",
        *(f"**Trained on {name}, which is for non-commercial use only** ({licences[name]})." for name in restricted),
        "\n".join(markdown_table(["", ""], [[name, fact] for name, fact in facts.items() if fact])).strip(),
        "It loads with `AutoModelForCausalLM` and `AutoTokenizer` from transformers, with no remote code.",
        f"\n{data_card.read_text('utf-8')}".replace("\n#", "\n##").strip() if data_card.exists() else "",
    ]
    return "\n\n".join(parts) + "\n"


def push(folder: Path, repository: str, public: bool) -> str:
    """Returns the repository's address. One that is already public is used only when that was asked for."""
    from huggingface_hub import HfApi

    hub = HfApi()
    try:
        address = hub.create_repo(repository, private=not public, exist_ok=True)
        allowed = public or hub.model_info(address.repo_id).private
        if allowed:
            hub.upload_folder(repo_id=address.repo_id, folder_path=folder, commit_message="Upload a snapshot")
    except Exception as error:  # the Hub client's errors have no common base
        raise UserError(
            f"Could not push to {repository}: {str(error).strip().splitlines()[0]} "
            f"Check `hf auth login`. The export is in {folder}, and `hf upload` can send it."
        ) from error
    require(allowed, f"{repository} exists and is public, so nothing was pushed. Add --public to publish there.")
    return str(address)
