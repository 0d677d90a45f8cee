"""One Airflow DAG with a task for each job. Each site is a pool with one slot."""

import json
import os
from pathlib import Path

from airflow.providers.standard.operators.python import PythonOperator
from airflow.sdk import DAG
from work import run

jobs = json.loads(Path(os.environ["BENCH_JOBS"]).read_text())

with DAG("jobs", schedule=None):
    for number, (site, command) in enumerate(jobs):
        PythonOperator(
            task_id=f"task{number}",
            python_callable=run,
            op_args=[site, command],
            pool=site,
            priority_weight=len(jobs) - number,  # in the order given, as the others start them
        )
