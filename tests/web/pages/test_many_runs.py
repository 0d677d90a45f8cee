import re

from slotwise.config.keys import Key
from tests.support.editing import stored, submit
from tests.support.server import command_task, in_process, site_file


def test_the_filtered_runs_are_shown_and_then_cancelled(tmp_path):
    with in_process(tmp_path / "home") as server:
        server.apply(site_file("fin", {name: command_task() for name in ("a", "b", "c")}))
        server.post("/pause", scope="site", names=["fin"])
        first, _ = server.post("/triggers", names=["fin/a", "fin/b"])
        admin, viewer = server.as_user("root", admin=True), server.as_user("vic", fin="viewer")
        assert "Cancel these" not in admin.get("/runs").text
        assert "Cancel these" not in viewer.get("/runs?reason=paused").text
        assert "Retry these" not in admin.get("/runs?status=queued").text
        assert 'href="/runs/cancel?reason=paused"' in admin.get("/runs?reason=paused").text

        preview = admin.get("/runs/cancel?reason=paused")
        assert "Cancel 2 runs?" in preview.text
        server.post(f"/runs/{first['id']}/cancel")
        server.post("/triggers", names=["fin/c"])
        shown = {"run_ids": re.search(r'name="run_ids" value="(.*?)"', preview.text)[1]}
        after = admin.post(preview.url, data=shown, follow_redirects=True)
        assert "Cancelled 1 run. Left out 1: It has already ended." in after.text
        assert [run["name"] for run in server.get("/runs", status="queued")] == ["fin/c"]
        assert admin.post("/runs/retry", data={"run_ids": "x"}).status_code == 422

        submit(admin, "/tasks/fin/a/edit", {"skip_on_exit": "99, 3"})
        assert stored(server, Key("task", "fin/a"))["skip_on_exit"] == [3, 99]
