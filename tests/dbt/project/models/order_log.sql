{{ config(materialized='incremental', alias='order_history') }}
select id, amount from {{ ref('orders') }}
