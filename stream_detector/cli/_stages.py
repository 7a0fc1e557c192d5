"""The settings that `up` and `run` share, and the stages that they make."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any, get_type_hints

from msgspec import Struct
from msgspec.structs import replace

from stream_detector.cli._options import as_environment, with_settings
from stream_detector.settings.alerts import AlertSettings
from stream_detector.settings.cluster import ClusterSettings, TopicSettings, WorkerSettings
from stream_detector.settings.detector import DetectorSettings
from stream_detector.settings.pipeline import PipelineSettings
from stream_detector.settings.reading import ReadSettings
from stream_detector.settings.registry import RegistrySettings
from stream_detector.settings.training import RefreshSettings, TrainingSettings

if TYPE_CHECKING:
    from stream_detector.bus.layout import Layout
    from stream_detector.core.stage import StageSpec

STAGES = ("ingest", "mapper", "reducer", "classifier", "trainer")


@dataclass(frozen=True)
class StageSettings:
    cluster: ClusterSettings
    shape: PipelineSettings
    worker: WorkerSettings
    topics: TopicSettings
    reading: ReadSettings
    registry: RegistrySettings
    detector: DetectorSettings
    alerts: AlertSettings
    training: TrainingSettings
    refresh: RefreshSettings

    def specs(self, layout: "Layout | None" = None) -> dict[str, "StageSpec"]:
        """Describe the stages. A pipeline's layout may have more shards and groups than the settings say."""
        from consumers.classifier import classifier_spec
        from consumers.specs import stage_specs
        from consumers.trainer import trainer_spec

        shape = replace(self.shape, shards=layout.shards, groups=layout.groups) if layout else self.shape
        detection = stage_specs(self.detector, self.reading, shape, self.alerts, charting=not shape.no_console)
        if self.registry.schema_registry:
            from stream_detector.bus.registry import Registry

            detection["ingest"] = dataclasses.replace(detection["ingest"], schemas=Registry(self.registry).schemas)
        return detection | {
            spec.name: spec for spec in (classifier_spec(), trainer_spec(self.training, self.refresh, self.alerts))
        }

    def prepare(self, *, whole: bool = True, mappers: int | None = None) -> "Layout":
        """Make the topics, and check that the pipeline was not made with other settings."""
        from stream_detector.bus.agreement import prepare_pipeline

        shared = [self.reading, self.detector, self.alerts]
        return prepare_pipeline(
            self.cluster,
            self.shape,
            shared,
            lambda: self.specs().values(),
            self.topics,
            self.worker,
            whole=whole,
            mappers=mappers,
        )

    def environment(self) -> dict[str, str]:
        """Give the settings as variables, since other users can read a process's arguments."""
        return as_environment(*(getattr(self, field.name) for field in fields(self)))


def default_stage_settings(cluster: ClusterSettings) -> StageSettings:
    defaults = StageSettings(**{name: kind() for name, kind in get_type_hints(StageSettings).items()})
    return dataclasses.replace(defaults, cluster=cluster)


def with_stage_settings(**others: type[Struct]) -> Callable[[Callable[..., Any]], Callable[..., None]]:
    """Decorate as `with_settings` does, with the fields of `StageSettings` added."""
    return with_settings(**others, **get_type_hints(StageSettings))
