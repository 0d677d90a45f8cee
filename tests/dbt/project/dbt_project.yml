name: shop
profile: shop
flags:
  send_anonymous_usage_stats: false
on-run-start:
  - create schema if not exists landing
  - create table if not exists landing.payments as select 1 as order_id, 20 as amount
