# Prometheus rules for the routers. Each router exports its own share, and one `job` is one set of routers.
#
# A counter is first scraped with its first events already in it, and `increase` does not count those.
# So where one burst must alert, a series that was not there before the window counts whole:
#
#   max_over_time(C[WINDOW]) unless last_over_time(C[1h] offset WINDOW) or increase(C[WINDOW])
#
# Looking back an hour keeps a failed scrape from making an old series look new.
groups:
  - name: retry-router
    rules:
      # With no router there is no overdue metric either, and every other rule is silent.
      - alert: RetryRouterAbsent
        expr: absent(retry_router_overdue_seconds)
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: No router is reporting on any tier.
          runbook: docs/operations.md#retryrouterabsent

      # The router lets a stall last ten seconds before it sets these gauges, so the rules do not wait again.
      - alert: RetryRouterUnserved
        expr: max by (job, tier) (retry_router_unserved_partitions) > 0
        labels:
          severity: critical
        annotations:
          summary: Partitions of {{ $labels.tier }} are not being served.
          runbook: docs/operations.md#retryrouterunserved

      - alert: RetryRouterGroupUnconfirmed
        expr: max by (job, instance) (retry_router_group_unconfirmed) == 1
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} is not sure of its consumer groups, and has stopped routing for them."
          runbook: docs/operations.md#retryroutergroupunconfirmed

      - alert: RetryRouterDamagedBatch
        expr: sum by (job, tier) (retry_router_damaged_partitions) > 0
        labels:
          severity: critical
        annotations:
          summary: A partition of {{ $labels.tier }} waits at a damaged batch.
          runbook: docs/operations.md#retryrouterdamagedbatch

      - alert: RetryRouterOverdue
        expr: max by (job, tier) (retry_router_overdue_seconds) > 30
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: A record in {{ $labels.tier }} is {{ $value | humanizeDuration }} overdue.
          runbook: docs/operations.md#retryrouteroverdue

      - alert: RetryRouterManyOverdue
        expr: sum by (job) (retry_router_overdue_records) > 1000
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: At least {{ $value | printf "%.0f" }} records are overdue.
          runbook: docs/operations.md#retryroutermanyoverdue

      # The value is the time at which it opened.
      - alert: RetryRouterBreakerOpen
        expr: |
          max by (job, origin, group, exception) (retry_router_breaker_opened_timestamp_seconds) > 0
            unless on (job, origin, group) retry_router_breaker{state="past_max_hold"} == 1
        labels:
          severity: warning
        annotations:
          summary: >-
            The breaker of {{ $labels.origin }}{{ with $labels.group }} (group {{ . }}){{ end }} is open
            since {{ $value | humanizeTimestamp }}, on {{ $labels.exception }}.
          runbook: docs/operations.md#retryrouterbreakeropen

      - alert: RetryRouterBreakerPastMaxHold
        expr: max by (job, origin, group) (retry_router_breaker{state="past_max_hold"}) == 1
        labels:
          severity: critical
        annotations:
          summary: >-
            An outage of {{ $labels.origin }}{{ with $labels.group }} (group {{ . }}){{ end }} has outlasted
            max_hold, so its records use their retries.
          runbook: docs/operations.md#retryrouterbreakerpastmaxhold

      - alert: RetryRouterLastRetries
        expr: |
          sum by (job, origin) (
            max_over_time(retry_router_last_retries_total[15m])
              unless last_over_time(retry_router_last_retries_total[1h] offset 15m)
            or increase(retry_router_last_retries_total[15m])
          ) > 0
        labels:
          severity: warning
        annotations:
          summary: Records of {{ $labels.origin }} have reached 80% of their retries.
          runbook: docs/operations.md#retryrouterlastretries

      - record: job_exception:retry_router_failures:increase15m
        expr: |
          sum by (job, exception) (
            max_over_time(retry_router_failures_total[15m])
              unless last_over_time(retry_router_failures_total[1h] offset 15m)
            or increase(retry_router_failures_total[15m])
          )

      # "(none)" and "(other)" count towards the total, but neither is one reason.
      - alert: RetryRouterDominantReason
        expr: |
          job_exception:retry_router_failures:increase15m{exception!="(none)", exception!="(other)"}
            / on (job) group_left ()
          (sum by (job) (job_exception:retry_router_failures:increase15m) >= 100)
            > 0.5
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.exception }} is behind {{ $value | humanizePercentage }} of all failures."
          runbook: docs/operations.md#retryrouterdominantreason

      - alert: RetryRouterSuspects
        expr: |
          sum by (job, origin, kind) (
            max_over_time(retry_router_suspects_total[15m])
              unless last_over_time(retry_router_suspects_total[1h] offset 15m)
            or increase(retry_router_suspects_total[15m])
          ) > 0
        labels:
          severity: warning
        annotations:
          summary: An application of {{ $labels.origin }} seems to make the mistake {{ $labels.kind }}.
          runbook: docs/operations.md#retryroutersuspects

      - alert: RetryRouterDeadLetters
        expr: |
          sum by (job) (
            max_over_time(retry_router_dead_letters_total[1d])
              unless last_over_time(retry_router_dead_letters_total[1h] offset 1d)
            or increase(retry_router_dead_letters_total[1d])
          ) > 100
        labels:
          severity: warning
        annotations:
          summary: There were {{ $value | printf "%.0f" }} dead letters in the last day.
          runbook: docs/operations.md#retryrouterdeadletters

      # The router gets over one burst of failures by itself, so these three need them to go on.
      - alert: RetryRouterWritesFailing
        expr: sum by (job, topic, reason) (rate(retry_router_failed_writes_total[5m])) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: Writes to {{ $labels.topic }} keep failing as {{ $labels.reason }}.
          runbook: docs/operations.md#retryrouterwritesfailing

      - alert: RetryRouterCommitsFailing
        expr: sum by (job, tier) (rate(retry_router_failed_commits_total[5m])) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: Commits on {{ $labels.tier }} keep failing.
          runbook: docs/operations.md#retryroutercommitsfailing

      - alert: RetryRouterTransactionsFailing
        expr: sum by (job) (rate(retry_router_transactions_total{outcome="failed"}[5m])) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: Transactions keep failing.
          runbook: docs/operations.md#retryroutertransactionsfailing

      - alert: RetryRouterRecordsLost
        expr: |
          sum by (job, tier) (
            max_over_time(retry_router_lost_records_total[1h])
              unless last_over_time(retry_router_lost_records_total[1h] offset 1h)
            or increase(retry_router_lost_records_total[1h])
          ) > 0
        labels:
          severity: critical
        annotations:
          summary: Records of {{ $labels.tier }} were deleted before they were delivered.
          runbook: docs/operations.md#retryrouterrecordslost

      - alert: RetryRouterArchiveBehind
        expr: max by (job) (retry_router_archive_behind_seconds) > 300
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: The archive is {{ $value | humanizeDuration }} behind the dead-letter topics.
          runbook: docs/operations.md#retryrouterarchivebehind

      - alert: RetryRouterArchiveMissed
        expr: |
          sum by (job) (
            max_over_time(retry_router_archive_missed_total[1h])
              unless last_over_time(retry_router_archive_missed_total[1h] offset 1h)
            or increase(retry_router_archive_missed_total[1h])
          ) > 0
        labels:
          severity: critical
        annotations:
          summary: Dead letters were deleted before they were archived.
          runbook: docs/operations.md#retryrouterarchivemissed

      - alert: RetryRouterConfigRejected
        expr: max by (job, instance) (retry_router_config_rejected) == 1
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} rejected its configuration file, and runs the previous one."
          runbook: docs/operations.md#retryrouterconfigrejected

      - alert: RetryRouterSubscriptionStopped
        expr: max by (job, group, state) (retry_router_subscription_state{state=~"down|failing|starting"}) == 1
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: The subscription {{ $labels.group }} is {{ $labels.state }}, and its records wait.
          runbook: docs/operations.md#retryroutersubscriptionstopped

      - alert: RetryRouterSubscriptionBehind
        expr: |
          max by (job, group) (retry_router_subscription_lag) > 1000
            unless on (job, group) retry_router_subscription_state{state=~"starting|down|paused|failing"} == 1
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: The subscription {{ $labels.group }} is {{ $value | humanize }} records behind.
          runbook: docs/operations.md#retryroutersubscriptionbehind

  # These come from applications that use the Rust library, so scrape those too.
  - name: retry-client
    rules:
      - alert: RetryClientSpoolBacklog
        expr: min_over_time(retry_client_spool_depth[5m]) > 100 or retry_client_spool_used_ratio > 0.8
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: Records are piling up in the spool {{ $labels.spool }}.
          runbook: docs/operations.md#retryclientspoolbacklog
