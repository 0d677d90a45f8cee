{{ config(materialized='ephemeral') }}
select * from {{ source('landing', 'payments') }} where amount > 0
