"""The settings: one TOML file, under mounted secrets, the environment and `--set`."""

from stream_cluster.config.kafka import KafkaConfig
from stream_cluster.config.learning import ModelConfig, RefitConfig
from stream_cluster.config.root import Config
from stream_cluster.config.streams import InputConfig, OutputConfig, RegistryConfig
from stream_cluster.config.values import Span

__all__ = [
    "Config",
    "InputConfig",
    "KafkaConfig",
    "ModelConfig",
    "OutputConfig",
    "RefitConfig",
    "RegistryConfig",
    "Span",
]
