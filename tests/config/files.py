"""Set-up files for the tests beside this one."""

from textwrap import dedent

import pytest

from slotwise.config.errors import ConfigError
from slotwise.config.file.reader import read_files
from slotwise.config.file.source import NamedFile
from slotwise.config.merging.plan import plan

ESTATE = """\
timezone: Europe/Berlin
notifications:
  admins: [chat]
  channels: {chat: {secret_env: CHAT_URL}}
environments:
  prod:
    type: tableau
    url: https://tableau.example.com
    token: {name: slotwise, secret_env: TABLEAU_TOKEN}
    slots: 8
    limits:
      default: {concurrent: {extract: 3, flow: 2}, daily_hours: 40}
      sites:
        finance: {concurrent: {extract: 5, flow: none}}
  etl: {type: local, slots: 4}
schedules:
  nightly: {daily: 05:00}
  close: {monthly: 18:00, days: [last], timezone: America/New_York, catch_up: {within: 2d}}
sites:
  default:
    tasks:
      orders: {environment: prod, datasource: Finance/Orders}
  finance:
    notify: [chat, bi@example.com]
    tasks:
      load: {environment: etl, command: [dbt, build], timeout: 90m, retries: 2}
      clean: {environment: prod, flow: Finance/Clean, parameters: {Region: EU}}
      orders: {environment: prod, datasource: Finance/Orders, mode: incremental}
      orders-full: {environment: prod, datasource: Finance/Orders, priority: critical}
    chains:
      morning:
        schedule: nightly
        steps: [load, {task: clean, stop_on_failure: false}, [orders, orders-full]]
"""


def file(text, name=""):
    data = text if isinstance(text, bytes) else dedent(text).encode()
    return read_files([NamedFile(name, data)])


def changed(documents, changes):
    merged = {**documents, **{change.key: change.after for change in changes}}
    return {key: body for key, body in merged.items() if body is not None}


def applied(text, current=None, prune=False):
    return changed(current or {}, plan(current or {}, file(text), prune=prune))


def refused(text, current=None, prune=False):
    with pytest.raises(ConfigError) as caught:
        applied(text, current, prune)
    return str(caught.value)
