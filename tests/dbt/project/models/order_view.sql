{{ config(materialized='view') }}
select orders.id, paid.amount
from {{ ref('orders') }} as orders join {{ ref('paid') }} as paid on paid.order_id = orders.id
