"""`stream-detector demo`."""

import click

from stream_detector.cli._options import with_settings
from stream_detector.settings.console import ConsoleSettings

_DAYS = 30


@click.command("demo")
@click.option("--live", is_flag=True, help="Run both feeds on a local Kafka, and watch them in the console.")
@with_settings(console=ConsoleSettings)
def command(live: bool, console: ConsoleSettings) -> None:
    """Watch the detector work on simulated feeds: in the terminal, or with --live in your browser."""
    if live:
        from stream_detector.cli._live_demo import run_live_demo

        run_live_demo(console)
        return
    from stream_detector.cli._traffic_demo import show_traffic

    _show_stations()
    show_traffic()


def _show_stations() -> None:
    import polars as pl

    from consumers.specs import stage_specs
    from producers.simulated_stations import SimulatedStations
    from stream_detector.bus.driver import Driver
    from stream_detector.core.stage import Alert, Labels
    from stream_detector.settings.detector import DetectorSettings
    from stream_detector.settings.pipeline import PipelineSettings
    from stream_detector.settings.reading import ReadSettings

    feed, pipeline = SimulatedStations(), PipelineSettings(groups=1, label_normal=True)
    click.secho(f"{feed.stations} simulated weather stations, {_DAYS} days, some sensor faults\n", bold=True)
    driver = Driver(stage_specs(DetectorSettings(), ReadSettings(), pipeline).values(), pipeline.group_count)
    results = [payload for day in feed.batches(_DAYS) for _, payload in driver.send(day)]
    table = pl.concat(result.table for result in results if isinstance(result, Labels))
    for time, station, reason in table.filter(label="outlier")["time", "entity", "reason"].iter_rows():
        click.echo(f"{time:%b %d %H:%M}  {click.style('outlier', 'red')}  {station:14} {reason}")

    click.secho("\nThe same, as incidents\n", bold=True)
    for incident in {result.id: result.message() for result in results if isinstance(result, Alert)}.values():
        click.echo(incident["message"])
    counts = ", ".join(f"{count:,} {label}" for label, count in table["label"].value_counts(sort=True).iter_rows())
    click.secho(f"\n{len(table):,} readings: {counts}. {len(feed.faults(_DAYS))} faults were written in.", bold=True)
