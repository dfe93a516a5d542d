catalog:
  lake:
    uri: sqlite:///out/catalog.db
    warehouse: out/warehouse
