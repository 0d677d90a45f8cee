"""pgqueuer on asyncpg and uvloop. Each site is an entrypoint with a concurrency limit of 1."""

import json
import sys

import asyncpg
import uvloop
from pgqueuer import AsyncpgDriver, Job, Queries, QueueManager
from work import DATABASE, SITES, SLOTS, run_async


async def migrate(queries: Queries) -> None:
    await queries.install()


async def enqueue(queries: Queries) -> None:
    for jobs in map(json.loads, sys.stdin):
        payloads = [json.dumps(command).encode() for _, command in jobs]
        await queries.enqueue([site for site, _ in jobs], payloads, [0] * len(jobs))
        print(flush=True)


async def work(queries: Queries) -> None:
    async def handle(job: Job) -> None:
        await run_async(job.entrypoint, json.loads(job.payload))

    manager = QueueManager(queries)
    for site in SITES:
        manager.entrypoint(site, concurrency_limit=1)(handle)
    print("ready", flush=True)
    await manager.run(batch_size=SLOTS // 2, max_concurrent_tasks=SLOTS)  # the largest it allows


async def main(verb: str) -> None:
    queries = Queries(AsyncpgDriver(await asyncpg.connect(DATABASE)))
    await {"migrate": migrate, "enqueue": enqueue, "work": work}[verb](queries)


uvloop.run(main(sys.argv[1]))
