"""Settings for behaviour that differs between Tableau servers, or that nobody has confirmed."""

from dataclasses import dataclass


@dataclass(slots=True)
class Switches:
    """Chooses how the stand-in behaves. Each switch may be changed while it runs.

    Codes are Tableau's six-digit error codes.
    """

    api_version: tuple[int, int] = (3, 28)
    latency_s: float = 0.0  # of each request: half before it takes effect, and half after
    cloud: bool = False  # no list of sites, switching or impersonation; the limits below apply
    clock_skew_s: float = 0.0  # how far Tableau's clock is ahead
    date_header_skew_s: float = 0.0  # how far a proxy's own `Date` is ahead of Tableau's clock
    language: str = "en"  # of error texts: `en` or `de`

    # Signing in
    switch_site: bool = True
    token_impersonation: bool = False  # whether a token may sign in as another user
    job_scope_from: tuple[int, int] = (3, 27)  # before it, no connected app can read jobs
    one_session_per_user: bool = False  # and not only per token
    session_idle_s: float = 240 * 60
    no_token_code: int = 401000
    switch_refused_code: int = 401003
    empty_sign_in_code: int = 401009

    # Starting
    incremental_from: tuple[int, int] = (3, 25)  # older versions ignore the flag
    data_management: bool = True
    refresh_needs_data_management: bool = False
    no_data_management_code: int = 403000
    run_now_off_code: int = 403000
    run_now_off_binds_admins: bool = True
    not_an_extract_code: int = 403180
    duplicate_refresh_code: int | None = 409093  # None: a second refresh is queued
    duplicate_flow_code: int = 409093
    run_now_priority: int = 0  # what a refresh started by hand shows
    order_by_type: bool = False  # among jobs queued in the same second
    shortest_first: bool = False  # by the last run, inside a priority

    # Tracking
    job_titles: bool = True
    completed_at_filter: str = "works"  # of the job list; or `refused`, `ignored` or `empty`
    owners_query_jobs: bool = True  # Query Job, for those who are not administrators
    pending_flow_runs_listed: bool = True
    pending_jobs_name_target: bool = True
    job_retention_s: float = 30 * 86400
    cleaned_up_code: int = 404000  # or 400031
    bridge_completed_at_once: bool = False  # as soon as a Bridge client has the job
    cancel_ended_code: int | None = 403000  # None: a late cancel is accepted
    cancel_pending_jobs: bool = True  # false: the request is accepted, and does nothing
    cancel_flow_runs: bool = True
    cancel_takes_s: float = 0.0  # a running job may end by itself meanwhile

    # Cloud's limits, for each site
    starts_per_hour: int = 60
    job_queries_per_day: int = 20_000
    sends_retry_after: bool = True

    # Reading by id
    content_by_id: bool = True  # false: it is refused
    not_found_subcodes: bool = True
    not_found_code: int | None = None  # in place of a 404, for content and tasks

    # Connections
    connections_need_admin: bool = False
    connections_have_scope: bool = True  # that of reading the content; false: none covers them
    connection_ports: bool = True  # false: `serverPort` is left out
    refresh_stamps_content: bool = True  # it moves `updatedAt`, as publishing does

    # The Metadata API
    metadata_api: str = "on"  # or `backfill`, `off`, `denied`, `busy`, or `absent` for a 404
    metadata_refusal_status: int = 200
    metadata_node_limit: int = 20_000
    metadata_page_limit: int = 1000
    limits_have_codes: bool = True  # false: a reply that is cut short has only a message
    shortcuts_reach_through: bool = True  # false: `upstream…` gives only direct neighbours
    datasources_show_upstream: bool = True  # they have `upstreamFlows` and `upstreamDatasources`
    flow_outputs_have_extracts: bool = True  # what `hasExtracts` says of them
    hidden_tables: str = "nameless"  # or `filtered`, with a warning, or `absent`, without one

    # Usage
    usage_stats: bool = True  # false: a 404, as Tableau Server is reported to give
    usage_batch_limit: int = 1000
    usage_as_text: bool = True  # a batch's numbers
    usage_has_scope: bool = False  # for usage statistics and alerts; true: that of reading content
    indirect_use_counts: bool = True  # a view, for the data sources that it reads live
    exports_count: bool = False  # an image or a PDF, as a view
    republishing_resets: bool = True  # the counters

    # Lists
    phantom_rows: int = 0  # counted in `totalAvailable`, but never sent
    dropped_rows: int = 0  # real rows that are missing from the end of each list
    cloud_schedules_code: int = 403000  # how Cloud refuses `/schedules`; or 401002
