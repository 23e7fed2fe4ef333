"""The first pass: records are cleaned, a few megabytes at a time, into parts that outlast a kill."""

import json
from collections.abc import Iterator
from functools import partial
from importlib import import_module
from pathlib import Path
from types import ModuleType

import pyarrow as pa
import pyarrow.parquet as pq

from vintagelm.corpus.config import CorpusConfig
from vintagelm.corpus.document import Document, Record
from vintagelm.corpus.duplicates import sign
from vintagelm.corpus.screening import screen
from vintagelm.corpus.workers import run_all
from vintagelm.errors import UserError, require_extra
from vintagelm.files import atomic
from vintagelm.progress import progress

PART_BYTES = 4 << 20
SCHEMA = pa.schema(
    {
        "id": pa.string(),
        "title": pa.string(),
        "year": pa.int32(),
        "text": pa.large_string(),
        "reason": pa.string(),
        "detail": pa.string(),
        "audit": pa.string(),
        "key": pa.uint64(),
        "characters_in": pa.int64(),
        "characters": pa.int64(),
        "shingles": pa.int64(),
        "signature": pa.binary(),
    }
)


def write_all_parts(config: CorpusConfig, inputs: dict[str, list[Path]], folder: Path) -> None:
    if config.nodes == 1:
        write_parts(config, inputs, folder)
        return
    require_extra("submitit", "cluster")
    import submitit

    # Without SLURM, submitit runs the jobs as processes of this machine.
    executor = submitit.AutoExecutor(folder.absolute() / "logs")
    executor.update_parameters(**{"name": "vintagelm-corpus", "timeout_min": 240, **config.slurm})
    jobs = executor.map_array(partial(_run_node, config, inputs, folder), range(config.nodes))
    try:
        for job in jobs:
            if message := job.result():
                raise UserError(message)
    except submitit.core.utils.UncompletedJobError as error:
        raise UserError(f"A job failed; its log is in {executor.folder}. Run the command again to go on.") from error
    finally:
        for job in jobs:
            if not job.done():
                job.cancel(check=False)


def _run_node(config: CorpusConfig, inputs: dict[str, list[Path]], folder: Path, node: int) -> str | None:
    try:
        write_parts(config, inputs, folder, node)
    except UserError as error:  # submitit would turn it into a traceback
        return str(error)
    return None


def write_parts(config: CorpusConfig, inputs: dict[str, list[Path]], folder: Path, node: int = 0) -> None:
    """Write this node's share of the parts that are not there yet."""
    jobs = (
        (source, records, config, path)
        for index, (source, records, path) in enumerate(_batches(config, inputs, folder))
        if index % config.nodes == node and not path.exists()
    )
    with progress("Reading", unit="B", unit_scale=True) as bar:
        for size in run_all(_write_part, jobs, config.workers):
            bar.update(size)


def _reader(source: str) -> ModuleType:
    return import_module(f"vintagelm.corpus.sources.{source}")


def _batches(
    config: CorpusConfig, inputs: dict[str, list[Path]], folder: Path
) -> Iterator[tuple[str, list[Record], Path]]:
    for source, files in inputs.items():
        records, size, index = [], 0, 0
        for record in _reader(source).read(files, config):
            records.append(record)
            size += record.size
            if size >= PART_BYTES:
                yield source, records, folder / f"{source}-{index:07}.parquet"
                records, size, index = [], 0, index + 1
        if records:
            yield source, records, folder / f"{source}-{index:07}.parquet"


def _write_part(source: str, records: list[Record], config: CorpusConfig, path: Path) -> int:
    parse = _reader(source).parse
    rows = [_row(source, document, config) for record in records for document in parse(record, config)]
    with atomic(path) as target:
        table = pa.Table.from_pylist(rows, SCHEMA)
        pq.write_table(table, target, compression="lz4", use_dictionary=False, write_statistics=False)
    return sum(record.size for record in records)


def _row(source: str, document: Document, config: CorpusConfig) -> dict[str, object]:
    shingles, signature = 0, None
    if config.clean:
        screen(document, source, config)
        if not document.reason:
            shingles, signature = sign(document.text)
    return {
        **vars(document),
        "shingles": shingles,
        "signature": signature,
        "id": f"{source}/{document.name}",
        "audit": json.dumps(document.audit) if document.audit else None,
        "characters": len(document.text),
    }
