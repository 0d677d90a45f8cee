"""procrastinate on psycopg. The jobs of a site share a lock, so they run one at a time."""

import asyncio
import json
import sys

from procrastinate import App, PsycopgConnector
from work import DATABASE, SLOTS, run_async

app = App(connector=PsycopgConnector(conninfo=DATABASE))
task = app.task(name="run")(run_async)


async def migrate() -> None:
    await app.schema_manager.apply_schema_async()


async def enqueue() -> None:
    for jobs in map(json.loads, sys.stdin):
        await app.job_manager.batch_defer_jobs_async(
            [
                task.configure(lock=site).make_new_job(site=site, command=command)
                for site, command in jobs
            ]
        )
        print(flush=True)


async def work() -> None:
    print("ready", flush=True)
    await app.run_worker_async(concurrency=SLOTS)


async def main(verb: str) -> None:
    async with app.open_async():
        await {"migrate": migrate, "enqueue": enqueue, "work": work}[verb]()


asyncio.run(main(sys.argv[1]))
