{{ config(materialized='table') }}
-- The variables make this model fail, or fail its test.
select order_id as id, {{ var('customer', 1) }} as customer_id, {{ var('amount', 'amount') }} as amount
from {{ ref('paid') }}
