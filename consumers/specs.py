"""The detection stages, as a driver sees them."""

from functools import partial

from consumers.frames import ContextFrame, ScoreFrame, SubsetFrame
from consumers.ingest import Ingest, IngestDurable, IngestState
from consumers.mapper import Mapper, MapperState
from consumers.reducer import Instructions, Reducer, ReducerState
from consumers.shapes import check_frame
from stream_detector.alerts.actions import Instruction
from stream_detector.core.records import Pause, Records, Tick, joined
from stream_detector.core.stage import StageSpec, Topic
from stream_detector.settings.alerts import AlertSettings
from stream_detector.settings.detector import DetectorSettings
from stream_detector.settings.pipeline import PipelineSettings
from stream_detector.settings.reading import ReadSettings


def stage_specs(
    detector: DetectorSettings,
    reading: ReadSettings,
    pipeline: PipelineSettings,
    alerts: AlertSettings | None = None,
    *,
    alerting: bool = True,
    charting: bool = False,
) -> dict[str, StageSpec]:
    """Describe ingest, the mappers and the reducer.

    Without `alerting`, no incidents or alerts are worked out. With `charting`, readings are sent for the console.
    """
    alerts = alerts or AlertSettings()
    specs = (
        StageSpec(
            "ingest",
            (Topic.RECORDS,),
            Records | Tick | Pause | Instruction,
            IngestState,
            partial(Ingest, detector=detector, reading=reading, alerts=alerts, shape=pipeline),
            durable_type=IngestDurable,
            through_rewarm=IngestDurable.unsettled,
            tick_changes_state=False,
            takes_messages=True,
            join=joined,
            check=check_frame,
        ),
        StageSpec(
            "mapper",
            (Topic.SUBSETS,),
            SubsetFrame,
            MapperState,
            partial(Mapper, detector=detector, groups=pipeline.group_count),
            grouped=True,
            check=partial(check_frame, window=detector.window),
        ),
        StageSpec(
            "reducer",
            (Topic.CONTEXT, Topic.SCORES),
            ContextFrame | ScoreFrame | Tick | Pause | Instruction,
            ReducerState,
            partial(Reducer, detector=detector, pipeline=pipeline, alerts=alerts, alerting=alerting, charting=charting),
            durable_type=Instructions,
            check=check_frame,
        ),
    )
    return {spec.name: spec for spec in specs}
