shop:
  target: prod
  outputs:
    prod: {type: duckdb, path: shop.duckdb, schema: analytics}
    dev: {type: duckdb, path: shop.duckdb, schema: scratch}
