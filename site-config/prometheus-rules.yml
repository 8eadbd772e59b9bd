# Alerts for the metrics of `perflow site status --format prometheus`. List this file under
# `rule_files` in prometheus.yml. None needs to wake anyone: no fault of PerFlow's stops a job.
groups:
  - name: perflow
    rules:
      - alert: PerFlowMetricsStale
        expr: time() - perflow_status_timestamp_seconds > 3 * 3600 or absent(perflow_status_timestamp_seconds)
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: PerFlow's metrics are missing or old.
          description: Check the job that runs `perflow site status`, and that its host can read the store.
      - alert: PerFlowUsersUnreadable
        expr: perflow_unreadable_users > 0
        for: 1h
        labels: {severity: info}
        annotations:
          summary: PerFlow's metrics leave out some users.
          description: Run `perflow site status` as a member of the staff group. `perflow site check` finds folders that staff cannot read.
      - alert: PerFlowNodesSilent
        expr: perflow_silent_nodes > 0
        for: 2h
        labels: {severity: info}
        annotations:
          summary: Some nodes have not reported for hours.
          description: "`perflow site status` names them. If they are up, check perflow-collect.timer and the store's mount there."
      - alert: PerFlowStepsUnprofiled
        expr: >-
          sum without (outcome) (perflow_steps{outcome=~"failed to start|no room in the spool"})
          > 0.01 * sum without (outcome) (perflow_steps)
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: Over 1 % of steps could not be profiled.
          description: Run `perflow site check` on a compute node, and look for "perflow" in slurmd's log.
      - alert: PerFlowSamplesLost
        expr: perflow_lost_samples > 0.01 * (perflow_samples + perflow_lost_samples)
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: Over 1 % of samples were lost.
          description: Check the room in the nodes' spools, and spool_user_mb.
      - alert: PerFlowOverheadHigh
        expr: sum without (part) (perflow_overhead_cpu_seconds) > 0.01 * (perflow_job_cpu_seconds > 3600)
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: PerFlow takes over 1 % of the jobs' CPU time.
          description: Lower the rate in auto_spec, or max_freq.
      - alert: PerFlowDeliveryBehind
        expr: perflow_steps_in_spools > 0
        for: 3h
        labels: {severity: warning}
        annotations:
          summary: Ended steps have been waiting on their nodes for hours.
          description: Check that the store is mounted, writable and has room. The journal of perflow-collect.service has the cause.
      - alert: PerFlowProcessingBehind
        expr: perflow_oldest_waiting_run_seconds > 4 * 3600
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: A run has waited over four hours to be processed.
          description: Check perflow-process.timer and its journal, or raise process_users.
      - alert: PerFlowUsersAtCap
        expr: perflow_users_at_cap > 0
        for: 6h
        labels: {severity: info}
        annotations:
          summary: Some users' new runs cannot be stored.
          description: "`perflow site status` names them. Raise store_user_mb, or shorten keep_summaries_days."
