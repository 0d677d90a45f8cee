import random

from tests.support.server import command_task, in_process, site_file


def test_a_key_that_is_too_long_beside_its_names_is_refused(tmp_path, database_url):
    """These letters take four bytes each, and are shuffled so that they do not compress."""
    letters = "".join(map(chr, random.Random(1).sample(range(0x20000, 0x2A000), 800)))
    site, task, key = letters[:200], letters[200:400], letters[400:]
    with in_process(tmp_path / "home", database_url) as server:
        server.apply(site_file("fin", {}))
        server.request("PUT", f"/tasks/{site}/{task}", json=command_task()).raise_for_status()
        response = server.request("POST", "/triggers", json={"names": ["*"], "key": key})
        assert response.status_code == 422
        assert response.json()["error"]["problems"][0]["field"] == "key"
        [run] = server.post("/triggers", names=["*"], key=key[:40])
        assert server.result(run)["succeeded"]
