repo:
  namespace: perflow
  api: v2.0
