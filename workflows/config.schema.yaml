$schema: https://json-schema.org/draft/2020-12/schema
description: The workflow's configuration. Every setting is optional.
type: object
additionalProperties: false
properties:
  store:
    type: string
    minLength: 1
    description: It is the store's folder, by default the one that the commands use.
  work:
    type: string
    pattern: "^[^{}]+$"
    description: It is a folder for the rules' own files, without braces in its name.
  batch_files:
    type: integer
    minimum: 1
    maximum: 100000
    description: It is how many node files make a batch.
  accounting:
    type: boolean
    description: It is true or false, for whether to ask Slurm about jobs that have ended.
  keep_samples_days:
    type: integer
    minimum: 0
    maximum: 36500
    description: It is how many days node files are kept, or 0 for ever.
  keep_summaries_days:
    type: integer
    minimum: 0
    maximum: 36500
    description: It is how many days runs without a tag are kept, or 0 for ever.
  store_user_mb:
    type: integer
    minimum: 0
    description: It is the size in MiB past which the oldest node files go, or 0 for none.
  users:
    enum: [own, all]
    description: It is own or all, for whose runs the regression scan and the digest cover.
  regression_percent:
    type: number
    minimum: 0
    maximum: 10000
    description: It is the least slowdown that counts as a regression, or 0 for no scan.
  digest_days:
    type: integer
    minimum: 0
    maximum: 3660
    description: It is how many days a digest covers, or 0 for none.
