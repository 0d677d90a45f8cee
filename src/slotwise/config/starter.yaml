# A Slotwise set-up. Start it with:  slotwise serve FILE
# Check it with no server:           slotwise check FILE
# After an edit:                     slotwise apply FILE --dry-run, then without --dry-run
#
# For completion in an editor, save `slotwise schema` as slotwise.schema.json beside this file.
# Then take one # off the next line.
## yaml-language-server: $schema=slotwise.schema.json

timezone: UTC                 # of the schedules, such as Europe/Berlin

environments:                 # the places where work runs
  local:
    type: local               # commands on this machine
    slots: 4                  # how many at once
    limits:
      default: {concurrent: {command: 2}}   # for each site

  # prod:
  #   type: tableau
  #   url: https://tableau.example.com
  #   token: {name: slotwise, secret_env: TABLEAU_TOKEN}   # the secret stays in the variable
  #   watch_only: true        # changes nothing in Tableau, and only records what would fire
  #   slots: 8                # your backgrounders
  #   limits:
  #     default: {concurrent: {extract: 3, flow: 2}, daily_hours: 40}

# sources:                    # the databases that tasks read; `slotwise sources` lists their hosts
#   erp:
#     hosts: [ora1.example.com]   # refreshes and flows that connect to it use this source
#     concurrent: 2               # jobs at once, from all sites
#     closed: [{weekly: "22:00", days: [sat], for: 6h}]

schedules:
  nightly: {daily: "05:00"}
  office: {every: 30m, between: "08:00-18:00", days: [mon, tue, wed, thu, fri]}

sites:                        # on Tableau, each is the site of the same content URL
  default:
    tasks:
      hello:                  # try it with:  slotwise run default/hello --wait
        environment: local
        command: echo "Hello from Slotwise"
        schedule: office

      # orders:
      #   environment: prod
      #   datasource: Finance/Orders        # project/name
      #   retries: 2
      #   owner: bi@example.com             # hears of its failures

    # chains:
    #   morning: {schedule: nightly, ready_by: "07:00", steps: [hello, orders]}

# notifications:
#   admins: [admin@example.com]
#   mail:
#     host: smtp.example.com
#     from: slotwise@example.com
#     username: slotwise
#     password: {secret_env: SMTP_PASSWORD}
