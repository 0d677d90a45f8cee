"""Renders the report as one self-contained HTML page, with no script."""

from collections.abc import Sequence
from datetime import datetime
from zoneinfo import ZoneInfo

import jinja2
from markupsafe import Markup

from slotwise.axes import Axis, duration_axis
from slotwise.core.model.clock import format_duration
from slotwise.core.model.setup import Limits, Policy
from slotwise.plurals import pluralize
from slotwise.replay.history.model import History
from slotwise.replay.report import charts, findings, load_findings
from slotwise.replay.report.charts import Series
from slotwise.replay.report.load_study import Gain, LoadStudy
from slotwise.replay.report.source_costs import source_costs
from slotwise.replay.report.study import Study
from slotwise.replay.report.waits import WaitStats, waits_by

_MAX_OPEN_SITES = 15
_MAX_SITES = 1000
_MAX_TASKS = 15
_SERIES_STYLES = {Policy.ADAPTIVE: 0, Policy.FIFO: 1, Policy.LAST_RUN: 2, Policy.MEDIAN_BANDS: 3}

_templates = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    lstrip_blocks=True,
)
_templates.filters.update(span=format_duration, number="{:,}".format, pluralize=pluralize)
_templates.globals.update(
    charts=charts, findings=findings, load_findings=load_findings, series_styles=_SERIES_STYLES
)


def render_page(
    study: Study,
    history: History,
    file_name: str,
    zone: ZoneInfo,
    on_loads: tuple[LoadStudy, Gain] | None = None,
) -> str:
    """Renders the report, with hours in `zone`. It replays again on other numbers of slots."""
    by_slots, by_hour, comparisons = study.by_slots(), _by_hour(study, zone), study.comparisons()
    sites, limits = _by_site(study), study.environment.limits
    slower = [comparison for comparison in comparisons if comparison.is_slower]
    arrivals = [job.submitted_at for job in study.jobs]
    return _templates.get_template("report.html").render(
        study=study,
        history=history,
        on_loads=on_loads,
        file_name=file_name,
        zone=zone.key,
        first_day=datetime.fromtimestamp(min(arrivals), zone).date(),
        last_day=datetime.fromtimestamp(max(arrivals), zone).date(),
        has_limits=limits != Limits(reset_zone=limits.reset_zone),
        source_costs=source_costs(study, study.candidate),
        by_hour=by_hour,
        hour_chart=_hour_chart(study, by_hour, zone),
        sites=sites[:_MAX_OPEN_SITES],
        other_sites=sites[_MAX_OPEN_SITES:_MAX_SITES],
        site_count=len(sites),
        task_count=len(comparisons),
        faster_count=sum(comparison.is_faster for comparison in comparisons),
        slower_count=len(slower),
        slower=slower[:_MAX_TASKS],
        by_slots=by_slots,
        slots_chart=_slots_chart(study, by_slots),
        fidelity=study.fidelity,
    )


def _by_hour(study: Study, zone: ZoneInfo) -> dict[int, list[WaitStats]]:
    each = [
        waits_by(
            study.jobs, it.outcomes, lambda j: datetime.fromtimestamp(j.submitted_at, zone).hour
        )
        for it in study.compared
    ]
    return {hour: [waits[hour] for waits in each] for hour in sorted(each[0])}


def _by_site(study: Study) -> list[tuple[str, list[WaitStats]]]:
    """Returns each site's waits, starting with the site that spends most time waiting."""
    each = [waits_by(study.jobs, it.outcomes, lambda job: job.site) for it in study.compared]
    sites = [(site, [waits[site] for waits in each]) for site in each[0]]
    return sorted(sites, key=lambda it: -max(w.mean_wait_s * w.jobs for w in it[1]))


def _hour_chart(study: Study, by_hour: dict[int, list[WaitStats]], zone: ZoneInfo) -> Markup:
    title = f"Hour of arrival ({zone.key})"
    x = Axis(title, 0, 23, range(0, 24, 4), lambda hour: f"{hour:02.0f}:00")
    return _mean_wait_chart(study, by_hour, range(24), x)


def _slots_chart(study: Study, by_slots: dict[int, list[WaitStats]]) -> Markup:
    slots, low, high = study.environment.slots, min(by_slots), max(by_slots)
    ticks = [slots]
    for count in by_slots:
        if all(abs(count - tick) >= (high - low) / 12 for tick in ticks):
            ticks.append(count)
    x = Axis("Slots", low, high, ticks, "{:,.0f}".format)
    return _mean_wait_chart(study, by_slots, list(by_slots), x, rule_at=slots)


def _mean_wait_chart(
    study: Study,
    groups: dict[int, list[WaitStats]],
    places: Sequence[int],
    x: Axis,
    rule_at: int | None = None,
) -> Markup:
    series, max_s = [], 0.0
    for column, replay in enumerate(study.compared):
        means_s = {at: it[column].mean_wait_s for at, it in groups.items() if it[column].started}
        points = [(at, means_s.get(at)) for at in places]
        series.append(Series(replay.policy, points, _SERIES_STYLES[replay.policy]))
        max_s = max([max_s, *means_s.values()])
    y = duration_axis("Mean wait", max_s)
    return charts.line_chart(series, x, y, rule_at=rule_at)
