"""A manifest of 100 MB, made of copies of real nodes. With `-s`, this prints what it costs."""

import json
import subprocess
import sys

READ = """
import pathlib, re, sys, time
from slotwise.dbt import read_report
began = time.process_time()
loads = read_report(pathlib.Path(sys.argv[1]), "wh").loads
peak_kb = re.search(r"VmHWM:\\s*(\\d+)", pathlib.Path("/proc/self/status").read_text())[1]
print(len(loads), time.process_time() - began, int(peak_kb) / 1000)
"""
SIZE_MB = 100


def multiply(target):
    """Add renamed copies of the project's nodes, and of their results. Returns how many."""
    manifest = json.loads((target / "manifest.json").read_text())
    results = json.loads((target / "run_results.json").read_text())
    one = json.dumps([manifest["nodes"], manifest["sources"], results["results"]])
    copies = SIZE_MB * 10**6 // len(json.dumps([manifest["nodes"], manifest["sources"]]))
    for number in range(copies):
        nodes, sources, outcomes = json.loads(one.replace("shop", f"{number:04}"))
        manifest["nodes"] |= nodes
        manifest["sources"] |= sources
        results["results"] += outcomes
    (target / "manifest.json").write_text(json.dumps(manifest))
    (target / "run_results.json").write_text(json.dumps(results))
    return copies


def test_a_large_manifest_is_read_whole_in_a_few_times_its_size(project):
    tables, target = len(project.dbt("build").loads), project.folder / "target"
    copies = multiply(target)
    assert (target / "manifest.json").stat().st_size >= SIZE_MB * 10**6
    printed = subprocess.check_output([sys.executable, "-c", READ, target], text=True)
    loads, took_s, peak_mb = map(float, printed.split())
    print(f"{loads:,.0f} loads in {took_s:.1f} s of processor time, at a peak of {peak_mb:.0f} MB")
    assert loads == tables * (copies + 1)
    assert peak_mb < 6 * SIZE_MB
