sources:
  - name: landing
    tables:
      - name: payments
        config:
          loaded_at_field: now()
          freshness: {warn_after: {count: 1, period: day}}
        columns:
          - name: order_id
            data_tests:
              - relationships: {arguments: {to: ref('customers'), field: id}}
models:
  - name: orders
    columns:
      - name: customer_id
        data_tests:
          - relationships:
              name: known_customer
              arguments: {to: ref('customers'), field: id}
      - name: amount
        data_tests:
          - accepted_values:
              name: usual_amount
              arguments: {values: [5]}
              config: {severity: warn}
unit_tests:
  - name: keeps_amounts
    model: order_log
    overrides: {macros: {is_incremental: false}}
    given:
      - {input: ref('orders'), rows: [{id: 7, amount: 3}]}
    expect: {rows: [{id: 7, amount: 3}]}
