"""What Slotwise assumes of Tableau, and Tableau does not document. `docs/verify.md` lists these."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Assumption:
    claim: str
    by_hand: str  # how to check it without `verify`
    if_not: str = ""  # what it means if the claim is false, and what to do
    needs: str = ""  # what a check would take that `verify` does not have


_BY_API = "With Tableau's REST API, "
_EDIT_TIMES = "Compare each such imported schedule with Tableau's page, and "

READS = {
    "content-by-id": Assumption(
        "Content can be read by its id.",
        _BY_API + "call Query Data Source.",
        "Imported tasks cannot start, as they find their content by id. Let Slotwise's Tableau "
        "user view the content, and do not cut over until this holds.",
    ),
    "connections": Assumption(
        "A data source's connections can be read.",
        _BY_API + "call Query Data Source Connections.",
        "Tasks are not matched with sources by their hosts. Sign in as a site administrator, with "
        "a token or a password, or give the tasks `reads`.",
    ),
    "metadata": Assumption(
        "The Metadata API describes a data source, with no error or warning.",
        "In Tableau's GraphiQL page, ask for the `upstreamTables` of a published data source.",
        "Tasks' inputs are incomplete, so their schedules decide. Run `slotwise tableau doctor`, "
        "or name the tables in `reads`.",
    ),
    "metadata-fields": Assumption(
        "The Metadata API has every field that Slotwise asks for.",
        "In Tableau's GraphiQL page, ask for the `upstreamFlows`, `upstreamDatasources` and "
        "`upstreamVirtualConnections` of a published data source.",
        "Tasks learn their tables, but their inputs count as incomplete. Name the tables in "
        "`reads`, and the tasks before them in `after`.",
    ),
    "missing-content": Assumption(
        "An id that no content has gives a 404.",
        _BY_API + "call Query Data Source with a made-up id.",
        "A task whose content was deleted and published again fails, and does not go by its path. "
        "Import again after such a change.",
    ),
    "missing-task": Assumption(
        "An id that no task or subscription has gives a 404.",
        _BY_API + "call Get Extract Refresh Task with a made-up id.",
        "Sync cannot tell that a task was deleted in Tableau, so it goes on running here. Disable "
        "such tasks by hand.",
    ),
    "missing-job": Assumption(
        "An id that no job has gives a 404, or error 400031.",
        _BY_API + "call Query Job with a made-up id.",
        "A run whose job Tableau has dropped stays unconfirmed for longer. Run `slotwise tableau "
        "doctor` to check the user's role and scopes.",
    ),
    "whole-lists": Assumption(
        "A list has as many rows as Tableau counts.",
        _BY_API + "compare a list's rows with its `totalAvailable`.",
        "An import may miss work, and a cutover will be in doubt. Compare the import with "
        "Tableau's pages before you give --accept-doubts.",
    ),
    "ended-filter": Assumption(
        "The job list can be filtered by the time at which a job ended.",
        _BY_API + "call Query Jobs with `completedAt:gte` and `completedAt:lte` in its filter.",
        "External jobs may be missing from the record or have no result, and may teach no "
        "estimate. They still take slots. Look them up on Tableau's Jobs page.",
    ),
    "switch-site": Assumption(
        "A token's session can move from site to site.",
        "Run tasks on two sites with one token. Both should succeed.",
        "Slotwise signs in again at each change of site, which works but is slower. Give busy "
        "sites credentials of their own.",
    ),
}

JOBS = {
    "refresh": Assumption(
        "Slotwise can start a refresh, and follow it until it succeeds.",
        "Run a task with `slotwise run --wait`.",
        "Check that the data source has an extract that refreshes in Tableau's own pages, and run "
        "`slotwise tableau doctor`. Do not cut over until this holds.",
    ),
    "clock": Assumption(
        "Tableau's clock is within a minute of Slotwise's.",
        "Compare the clocks of the two machines.",
        "A cutover or rollback may repeat or miss a firing. Keep both machines on time with NTP.",
    ),
    "date-header": Assumption(
        "The Date header of a reply agrees with the times of jobs.",
        "If a proxy is in front of Tableau, compare its clock with Tableau's.",
        "After a lost reply Slotwise may miss its job, and refresh twice. Set the clock of the "
        "proxy in front of Tableau.",
    ),
    "job-listed": Assumption(
        "A refresh that Slotwise starts is in the site's job list at once.",
        "Run a task, and look for its job on Tableau's Jobs page.",
        "Slotwise cannot find its job after a lost reply, and may not count others' jobs. Make "
        "its Tableau user a site administrator.",
    ),
    "duplicate": Assumption(
        "A second refresh of the same content is refused with error 409093.",
        "Refresh content by hand, and then run its task. The run should follow that job.",
        "A run that meets someone else's refresh fails or refreshes again, and does not follow "
        "that job. Give `retries` to tasks whose content others refresh too.",
    ),
    "cancel-pending": Assumption(
        "A pending refresh can be cancelled.",
        "While every backgrounder is busy, run a task and cancel it. It should end `cancelled`.",
        "`cancel` and `timeout` do not stop a job that waits in Tableau. Cancel it on the Jobs "
        "page.",
    ),
    "cancel-running": Assumption(
        "A running refresh can be cancelled.",
        "Run a long refresh, and cancel it once it runs. It should end `cancelled`.",
        "After `cancel` or `timeout`, a job may run to its end. Do not count on `timeout` to free "
        "a backgrounder.",
    ),
    "direct-incremental": Assumption(
        "A refresh that is asked to be incremental is incremental.",
        "On REST API 3.25 or later, run an incremental task whose extract can take a full "
        "refresh, with `direct_incremental` set. Tableau's Jobs page should call it incremental.",
        "Do not set `direct_incremental`. From REST API 3.28 Slotwise asks in this way regardless, "
        "so leave incremental refreshes on Tableau's schedules there.",
    ),
}

SUSPENSION = {
    "suspend": Assumption(
        "A schedule can be suspended, and then fires nothing.",
        "Cut over a pilot schedule. Tableau's Jobs page should show each refresh once.",
        "A cutover would fail, or run the work twice. Check that Slotwise's Tableau user is a "
        "server administrator, and do not cut over until this holds.",
    ),
    "suspended-task-by-id": Assumption(
        "A task that is read by its id shows its schedule while that is suspended.",
        _BY_API + "call Get Extract Refresh Task for a task on a suspended schedule.",
        "Sync may take a task that is cut over for one that has left its schedule. Set "
        "`sync: report` on the environment.",
    ),
    "suspended-task-runs": Assumption(
        "A refresh task can be run while its schedule is suspended, and leaves it suspended.",
        "Before REST API 3.28, run an incremental task straight after its cutover.",
        "Before REST API 3.28, do not cut over incremental refreshes, unless direct-incremental "
        "holds and you set `direct_incremental`.",
    ),
    "updated-at": Assumption(
        "A schedule's updatedAt does not change while it is suspended.",
        _BY_API + "read a suspended schedule before and after one of its times.",
        "A cutover that is interrupted may skip the firings that fell due meanwhile. If it says "
        "that Tableau was still active, run that work by hand.",
    ),
    "resume": Assumption(
        "A resumed schedule waits for its next time, and does not fire for one that has passed.",
        "Roll back a pilot after a firing, and watch Tableau's Jobs page.",
        "A rollback runs the schedule's work once more, at once. Roll back when that does no harm.",
    ),
}

SCHEDULES = {
    "task-by-id": Assumption(
        "A task that is read by its id shows its schedule.",
        _BY_API + "call Get Extract Refresh Task.",
        "Slotwise cannot confirm where a task is scheduled, or that Tableau fires it too. Set "
        "`sync: report` on the environment.",
    ),
    "window-end": Assumption(
        "A schedule that repeats between two times also fires at the end time.",
        "Look at the schedule's next run in Tableau, just before its end time.",
        "Slotwise would fire once more each day. " + _EDIT_TIMES + "end its `between` earlier.",
    ),
    "past-midnight": Assumption(
        "A schedule's firings after midnight belong to the day on which its window opened.",
        "Give a schedule one weekday and a window past midnight, and look at its next run just "
        "before that midnight.",
        "Slotwise would make those firings a day late. " + _EDIT_TIMES + "correct its times.",
    ),
    "short-month": Assumption(
        "Day 31 falls on the last day of a shorter month.",
        "In a shorter month, look at the next run of a schedule for day 31.",
        "Slotwise would fire in months that Tableau skips. " + _EDIT_TIMES + "use `cron` for it.",
    ),
}

BY_HAND = {
    "flow-options": Assumption(
        "A flow runs with the outputs and parameters that it is given.",
        "Run such a flow. Only those outputs should be written, with those values.",
        needs="a flow",
    ),
    "flow-duplicate": Assumption(
        "A second run of a flow is refused as a duplicate.",
        "Run a flow by hand, and then run its task. The run should follow that job.",
        needs="a flow",
    ),
    "flow-cancel": Assumption(
        "A pending and a running flow can be cancelled.",
        "Cancel one of each. Both should end `cancelled`.",
        needs="a flow",
    ),
    "bridge": Assumption(
        "A refresh through Bridge has `bridge` in its job's type, and shows when it has ended.",
        "Run one. The run should stay `running` until Bridge has finished.",
        needs="Bridge",
    ),
    "connected-app": Assumption(
        "The scopes that Slotwise asks for let a connected app start and cancel work.",
        "With a connected app, run a refresh and a flow, and cancel each.",
        needs="a connected app and a flow",
    ),
    "takeover": Assumption(
        "A former leader's sign-out does not end the new leader's session.",
        "With a token, stop the leader while a standby runs. The new leader should sign in once.",
        needs="a second node",
    ),
    "external-jobs": Assumption(
        "A server administrator sees the jobs of every site.",
        "Start a refresh by hand on a site with no tasks. `slotwise usage` should show it in the "
        "hours of external jobs.",
        needs="content on a second site",
    ),
    "driver-error": Assumption(
        "A failed refresh shows the database driver's error.",
        "Break a connection's password, and run its task. The run should fail with that text.",
        needs="a broken password",
    ),
    "connection-hosts": Assumption(
        "An extract's connections name the server that it is refreshed from, and any unusual port.",
        "Compare the hosts that `slotwise sources` lists with a data source's Connections tab.",
        needs="someone who knows the databases",
    ),
    "lineage": Assumption(
        "The Metadata API names all that content reads, or shows that something is missing.",
        "Compare the inputs on the pages of a workbook's task and a flow's with what they read.",
        needs="someone who knows the content",
    ),
    "usage": Assumption(
        "A view of a workbook raises Tableau's counts of its use.",
        "Open a workbook that `slotwise unused` lists. Within a day it should show as used.",
        needs="a person who opens a workbook",
    ),
    "run-now-off": Assumption(
        "With Run Now off, a start is refused with a 403.",
        "Turn Run Now off for a site, and run a task. It should fail, and name Run Now.",
        needs="a change of the site's settings",
    ),
    "picture-rows": Assumption(
        "A subscription's picture shows only its recipient's rows.",
        "Mail one view to two recipients with different rows, within a minute. Their pictures "
        "should differ.",
        needs="a view and two users",
    ),
    "picture-filter": Assumption(
        "A subscription's filter takes effect.",
        "Send a subscription with `filters`, and look at its picture.",
        needs="a view",
    ),
    "picture-fresh": Assumption(
        "A picture that is taken after a refresh shows the new data.",
        "Change the data, and run a chain of its refresh and a subscription.",
        needs="a view and a change of its data",
    ),
}

ASSUMPTIONS = READS | JOBS | SUSPENSION | SCHEDULES | BY_HAND
