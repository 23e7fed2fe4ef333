"""The checks that every cleaned document passes, whatever its source."""

from vintagelm.corpus.anachronisms import remove_later_matter
from vintagelm.corpus.config import CorpusConfig
from vintagelm.corpus.document import Document
from vintagelm.corpus.english import is_english


def screen(document: Document, source: str, config: CorpusConfig) -> None:
    if not document.text.strip():
        document.reject("no text")
    if config.english_only and not document.reason and not is_english(document.text):
        document.reject("not English", "judged by its words")
    if config.cutoff and not (source == "gutenberg" and config.cutoff_rule == "born_before_1875"):
        if document.year is None:
            document.reject("undated", document.evidence)
        elif document.year >= config.cutoff:
            document.reject("not shown to be before the cutoff", document.evidence or f"dated {document.year}")
    if config.cutoff and not document.reason:
        remove_later_matter(document, config.cutoff)
    document.text = document.text.replace("\n\n\n", "\n\n")
    if not document.text:
        document.reject("no text")
