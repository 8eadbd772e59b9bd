# `perflow process --slurm`. Each batch is a job, and the rest runs where the command does.
executor: slurm
jobs: 50
local-cores: 2
# Each attempt asks for twice the memory and time.
retries: 2
keep-going: true
scheduler: greedy
drop-metadata: true
# For a node's files to show on a shared file system.
latency-wait: 60
# The plugin's guess is the account of some earlier job. Slurm's default is the user's own choice.
slurm-no-account: true
slurm-jobname-prefix: perflow
slurm-init-seconds-before-status-checks: 5
seconds-between-status-checks: 5
