# Three sites share four slots on this machine. Every command is real, and harmless.
# Within a minute `slotwise runs` shows work waiting, and `slotwise why RUN` says for what.

timezone: UTC

environments:
  workers:
    type: local
    slots: 4
    limits:
      default: {concurrent: {command: 1}, daily_hours: 24}
      sites:
        finance: {concurrent: {command: 2}, daily_hours: 48}

schedules:
  often: {every: 15s}
  half-minute: {every: 30s}
  nightly: {daily: "05:00"}
  month-end: {monthly: "18:00", days: [last]}

sites:
  # Four tasks fall due together, and the site may run two at a time.
  finance:
    tasks:
      ledger:
        environment: workers
        command: echo "Checksum of the ledger"; seq 500000 | cksum; sleep 6
        schedule: half-minute
        priority: critical
      invoices: &invoices
        environment: workers
        command: echo "Invoices for $REGION"; seq 200000 | sort -r | tail -n 3; sleep 8
        env: {REGION: EU}
        schedule: half-minute
        timeout: 2m
      invoices-us:
        <<: *invoices
        env: {REGION: US}
      forecast:
        environment: workers
        command: [sleep, 10]
        schedule: half-minute
        priority: 80
      pack:
        environment: workers
        command: echo "Bytes in the board pack"; seq 300000 | gzip | wc -c
      publish:
        environment: workers
        command: [date, "+Published at %H:%M:%S"]
    chains:
      # Try it now with `slotwise run finance/close --wait`.
      close:
        schedule: month-end
        steps: [ledger, [invoices, invoices-us], pack, publish]

  # More work than one slot can start at once. It delays no other site.
  marketing:
    tasks:
      clicks:
        environment: workers
        command: seq 100000 | grep -c 7; sleep 5
        schedule: often
      campaigns:
        environment: workers
        command: seq 100000 | tail -n 1; sleep 4
        schedule: often
      attribution:
        environment: workers
        command: [sleep, 7]
        schedule: half-minute

  operations:
    tasks:
      disk:
        environment: workers
        command: [df, -h, /]
        schedule: often
      inventory:
        environment: workers
        command: uname -a; sleep 3
        schedule: half-minute
      report:
        environment: workers
        command: [date]
        schedule: nightly
        retries: 2
