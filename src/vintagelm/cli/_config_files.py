"""The files in --config-dir. Hydra's own reader knows only UTF-8, and misses the header behind a byte-order mark."""

import io
from pathlib import Path

from hydra._internal.core_plugins import file_config_source
from hydra._internal.sources_registry import SourcesRegistry
from hydra.plugins.config_source import ConfigResult
from omegaconf import OmegaConf

from vintagelm.text import decode


class FileConfigSource(file_config_source.FileConfigSource):  # Hydra lets a class of this name keep the scheme
    def load_config(self, config_path: str) -> ConfigResult:
        path = Path(self.path, self._normalize_file_name(config_path))
        if not path.is_file():
            return super().load_config(config_path)  # which raises the error that Hydra expects
        text = decode(str(path), path.read_bytes())
        header = self._get_header_dict(text.removeprefix("---"))
        if config_path.startswith("experiment/"):  # an experiment can mean nothing else
            header["package"] = header["package"] or "_global_"
        stream = io.StringIO(text)
        stream.name = str(path)  # for YAML's messages
        return ConfigResult(self.provider, self.full_path(), OmegaConf.load(stream), header)


def register() -> None:
    SourcesRegistry.instance().types["file"] = FileConfigSource
