"""The settings: one TOML file, under mounted secrets, the environment and `--set`."""

from stream_cluster.config.input import InputConfig, RegistryConfig
from stream_cluster.config.kafka import KafkaConfig
from stream_cluster.config.model import ModelConfig
from stream_cluster.config.output import OutputConfig
from stream_cluster.config.refit import RefitConfig
from stream_cluster.config.root import Config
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
