"""Turn text into shards, as train does first when it must."""

from vintagelm.cli._overrides import answer_help


def main(arguments: list[str]) -> None:
    answer_help("prepare", "experiment=books data.path=~/books", arguments)
    from vintagelm.cli._settings import read_settings
    from vintagelm.prepare import prepare

    for request in read_settings(arguments):
        shards = prepare(request.config.data, request.config.tokenizer, request.config.data_path)
        train, validation = (sum(map(len, shards.streams(split))) for split in ("train", "validation"))
        print(f"{train:,} training and {validation:,} validation tokens, with a vocabulary of {shards.vocab_size:,}:")
        print(shards.folder)
