# promtool test rules monitoring/alerts.test.yaml
# Samples are a minute apart. `5x9` is ten of 5, `0+2x9` counts from 0 to 18, and `_x9` is nine with no sample.
# A check with no `exp_alerts` expects silence.
rule_files:
  - alerts.yaml

tests:
  - name: the last router goes away
    interval: 1m
    input_series:
      - series: retry_router_overdue_seconds{job="r", instance="a", tier="retry_5s"}
        values: 0x5 stale
      - series: retry_router_overdue_seconds{job="r", instance="b", tier="retry_5s"}
        values: 0x20 stale
    alert_rule_test:
      - { eval_time: 20m, alertname: RetryRouterAbsent }
      - { eval_time: 24m, alertname: RetryRouterAbsent }
      - eval_time: 27m
        alertname: RetryRouterAbsent
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations:
              summary: No router is reporting on any tier.
              runbook: docs/operations.md#retryrouterabsent

  - name: the worst router decides what is overdue, and a rebalance does not count
    interval: 1m
    input_series:
      - series: retry_router_overdue_seconds{job="r", instance="a", tier="retry_5s"}
        values: 20x10
      - series: retry_router_overdue_seconds{job="r", instance="b", tier="retry_5s"}
        values: 20 45 20 20 20 20 90x4
    alert_rule_test:
      - { eval_time: 2m, alertname: RetryRouterOverdue }
      - { eval_time: 5m, alertname: RetryRouterOverdue }
      - eval_time: 8m
        alertname: RetryRouterOverdue
        exp_alerts:
          - exp_labels: { severity: warning, job: r, tier: retry_5s }
            exp_annotations:
              summary: A record in retry_5s is 1m 30s overdue.
              runbook: docs/operations.md#retryrouteroverdue

  - name: a stalled partition, a doubtful member and a damaged batch alert at their first sample
    interval: 1m
    input_series:
      - series: retry_router_unserved_partitions{job="r", instance="a", tier="retry_5s"}
        values: 0 2
      - series: retry_router_group_unconfirmed{job="r", instance="a", tier="retry_5s"}
        values: 0 1
      - series: retry_router_damaged_partitions{job="r", instance="a", tier="retry_5s"}
        values: 0 1
    alert_rule_test:
      - { eval_time: 0m, alertname: RetryRouterUnserved }
      - { eval_time: 0m, alertname: RetryRouterGroupUnconfirmed }
      - { eval_time: 0m, alertname: RetryRouterDamagedBatch }
      - eval_time: 1m
        alertname: RetryRouterUnserved
        exp_alerts:
          - exp_labels: { severity: critical, job: r, tier: retry_5s }
            exp_annotations:
              summary: Partitions of retry_5s are not being served.
              runbook: docs/operations.md#retryrouterunserved
      - eval_time: 1m
        alertname: RetryRouterGroupUnconfirmed
        exp_alerts:
          - exp_labels: { severity: warning, job: r, instance: a }
            exp_annotations:
              summary: a is not sure of its consumer groups, and has stopped routing for them.
              runbook: docs/operations.md#retryroutergroupunconfirmed
      - eval_time: 1m
        alertname: RetryRouterDamagedBatch
        exp_alerts:
          - exp_labels: { severity: critical, job: r, tier: retry_5s }
            exp_annotations:
              summary: A partition of retry_5s waits at a damaged batch.
              runbook: docs/operations.md#retryrouterdamagedbatch

  - name: overdue records add up over routers and tiers
    interval: 1m
    input_series:
      - series: retry_router_overdue_records{job="r", instance="a", tier="retry_5s"}
        values: 600x10
      - series: retry_router_overdue_records{job="r", instance="b", tier="retry_30s"}
        values: 400x4 401x5
    alert_rule_test:
      - { eval_time: 4m, alertname: RetryRouterManyOverdue }
      - { eval_time: 6m, alertname: RetryRouterManyOverdue }
      - eval_time: 7m
        alertname: RetryRouterManyOverdue
        exp_alerts:
          - exp_labels: { severity: critical, job: r }
            exp_annotations:
              summary: At least 1001 records are overdue.
              runbook: docs/operations.md#retryroutermanyoverdue

  - name: a last retry on a new series, and later on the old one
    interval: 1m
    input_series:
      - series: retry_router_last_retries_total{job="r", instance="a", origin="orders"}
        values: _x10 1x29 2x29
    alert_rule_test:
      - { eval_time: 9m, alertname: RetryRouterLastRetries }
      - eval_time: 10m
        alertname: RetryRouterLastRetries
        exp_alerts:
          - exp_labels: { severity: warning, job: r, origin: orders }
            exp_annotations:
              summary: Records of orders have reached 80% of their retries.
              runbook: docs/operations.md#retryrouterlastretries
      - { eval_time: 30m, alertname: RetryRouterLastRetries }
      - eval_time: 41m
        alertname: RetryRouterLastRetries
        exp_alerts:
          - exp_labels: { severity: warning, job: r, origin: orders }
            exp_annotations:
              summary: Records of orders have reached 80% of their retries.
              runbook: docs/operations.md#retryrouterlastretries
      - { eval_time: 60m, alertname: RetryRouterLastRetries }

  - name: a mistake is told of from its first record, until 15 minutes after its last
    interval: 1m
    input_series:
      - series: retry_router_suspects_total{job="r", instance="a", origin="orders", kind="loop"}
        values: _x10 1+1x20 21x30
    alert_rule_test:
      - { eval_time: 9m, alertname: RetryRouterSuspects }
      - eval_time: 10m
        alertname: RetryRouterSuspects
        exp_alerts: &loop
          - exp_labels: { severity: warning, job: r, origin: orders, kind: loop }
            exp_annotations:
              summary: An application of orders seems to make the mistake loop.
              runbook: docs/operations.md#retryroutersuspects
      - { eval_time: 40m, alertname: RetryRouterSuspects, exp_alerts: *loop }
      - { eval_time: 50m, alertname: RetryRouterSuspects }

  - name: a burst of one reason, over routers and origins
    interval: 1m
    input_series:
      - series: retry_router_failures_total{job="r", instance="a", origin="orders", exception="Timeout"}
        values: _x30 30x30
      - series: retry_router_failures_total{job="r", instance="b", origin="emails", exception="Timeout"}
        values: _x30 30x30
      - series: retry_router_failures_total{job="r", instance="a", origin="orders", exception="(none)"}
        values: _x30 40x30
    alert_rule_test:
      - { eval_time: 34m, alertname: RetryRouterDominantReason }
      - eval_time: 35m
        alertname: RetryRouterDominantReason
        exp_alerts:
          - exp_labels: { severity: warning, job: r, exception: Timeout }
            exp_annotations:
              summary: Timeout is behind 60% of all failures.
              runbook: docs/operations.md#retryrouterdominantreason
      - { eval_time: 50m, alertname: RetryRouterDominantReason }

  - name: a steady reason grows past half
    interval: 1m
    input_series:
      - series: retry_router_failures_total{job="r", instance="a", origin="orders", exception="Timeout"}
        values: 0+10x29 300+30x30
      - series: retry_router_failures_total{job="r", instance="a", origin="orders", exception="Declined"}
        values: 0+10x60
    alert_rule_test:
      - { eval_time: 29m, alertname: RetryRouterDominantReason }
      - eval_time: 55m
        alertname: RetryRouterDominantReason
        exp_alerts:
          - exp_labels: { severity: warning, job: r, exception: Timeout }
            exp_annotations:
              summary: Timeout is behind 75% of all failures.
              runbook: docs/operations.md#retryrouterdominantreason

  - name: too few failures, or no reason, is not a dominant reason
    interval: 1m
    input_series:
      - series: retry_router_failures_total{job="few", instance="a", origin="orders", exception="Timeout"}
        values: 99x10
      - series: retry_router_failures_total{job="none", instance="a", origin="orders", exception="(none)"}
        values: 500x10
      - series: retry_router_failures_total{job="other", instance="a", origin="orders", exception="(other)"}
        values: 500x10
    alert_rule_test:
      - { eval_time: 10m, alertname: RetryRouterDominantReason }

  - name: one burst of dead letters on a new series alerts for a day
    interval: 1m
    input_series:
      - series: retry_router_dead_letters_total{job="r", instance="a", origin="orders", cause="exhausted"}
        values: _x10 500x1500
    alert_rule_test:
      - { eval_time: 9m, alertname: RetryRouterDeadLetters }
      - eval_time: 10m
        alertname: RetryRouterDeadLetters
        exp_alerts:
          - exp_labels: { severity: warning, job: r }
            exp_annotations:
              summary: There were 500 dead letters in the last day.
              runbook: docs/operations.md#retryrouterdeadletters
      - eval_time: 24h
        alertname: RetryRouterDeadLetters
        exp_alerts:
          - exp_labels: { severity: warning, job: r }
            exp_annotations:
              summary: There were 500 dead letters in the last day.
              runbook: docs/operations.md#retryrouterdeadletters
      - { eval_time: 25h, alertname: RetryRouterDeadLetters }

  - name: dead letters add up over routers, one of which has gone
    interval: 1m
    input_series:
      - series: retry_router_dead_letters_total{job="r", instance="a", origin="orders", cause="exhausted"}
        values: 60x5 stale
      - series: retry_router_dead_letters_total{job="r", instance="b", origin="emails", cause="rejected"}
        values: 40x59 41x10
    alert_rule_test:
      - { eval_time: 59m, alertname: RetryRouterDeadLetters }
      - eval_time: 60m
        alertname: RetryRouterDeadLetters
        exp_alerts:
          - exp_labels: { severity: warning, job: r }
            exp_annotations:
              summary: There were 101 dead letters in the last day.
              runbook: docs/operations.md#retryrouterdeadletters

  - name: old dead letters do not count after failed scrapes, and those after a restart do
    interval: 1m
    input_series:
      - series: retry_router_dead_letters_total{job="r", instance="a", origin="orders", cause="exhausted"}
        values: 500x119 stale _x9 500x1469 0 150x10
    alert_rule_test:
      - { eval_time: 26h5m, alertname: RetryRouterDeadLetters }
      - eval_time: 26h45m
        alertname: RetryRouterDeadLetters
        exp_alerts:
          - exp_labels: { severity: warning, job: r }
            exp_annotations:
              summary: There were 150 dead letters in the last day.
              runbook: docs/operations.md#retryrouterdeadletters

  - name: writes that keep failing, unlike one burst
    interval: 1m
    input_series:
      - series: retry_router_failed_writes_total{job="r", instance="a", topic="orders", reason="unavailable"}
        values: _x5 3 50x23 51+1x20
    alert_rule_test:
      - { eval_time: 9m, alertname: RetryRouterWritesFailing }
      - { eval_time: 18m, alertname: RetryRouterWritesFailing }
      - eval_time: 41m
        alertname: RetryRouterWritesFailing
        exp_alerts:
          - exp_labels: { severity: warning, job: r, topic: orders, reason: unavailable }
            exp_annotations:
              summary: Writes to orders keep failing as unavailable.
              runbook: docs/operations.md#retryrouterwritesfailing

  - name: commits that keep failing, unlike those of a rebalance
    interval: 1m
    input_series:
      - series: retry_router_failed_commits_total{job="r", instance="a", tier="retry_5s"}
        values: 0x5 3x23 4+1x20
    alert_rule_test:
      - { eval_time: 9m, alertname: RetryRouterCommitsFailing }
      - { eval_time: 18m, alertname: RetryRouterCommitsFailing }
      - eval_time: 41m
        alertname: RetryRouterCommitsFailing
        exp_alerts:
          - exp_labels: { severity: warning, job: r, tier: retry_5s }
            exp_annotations:
              summary: Commits on retry_5s keep failing.
              runbook: docs/operations.md#retryroutercommitsfailing

  - name: transactions that keep failing, unlike those that commit
    interval: 1m
    input_series:
      - series: retry_router_transactions_total{job="r", instance="a", outcome="committed"}
        values: 0+100x50
      - series: retry_router_transactions_total{job="r", instance="a", outcome="failed"}
        values: _x5 1 3x23 4+1x20
    alert_rule_test:
      - { eval_time: 9m, alertname: RetryRouterTransactionsFailing }
      - { eval_time: 18m, alertname: RetryRouterTransactionsFailing }
      - eval_time: 41m
        alertname: RetryRouterTransactionsFailing
        exp_alerts:
          - exp_labels: { severity: warning, job: r }
            exp_annotations:
              summary: Transactions keep failing.
              runbook: docs/operations.md#retryroutertransactionsfailing

  - name: records lost before the first scrape, and more later
    interval: 1m
    input_series:
      - series: retry_router_lost_records_total{job="r", instance="a", tier="retry_5s"}
        values: 0x130
      - series: retry_router_lost_records_total{job="r", instance="a", tier="retry_10m"}
        values: _x10 7x109 8x10
    alert_rule_test:
      - { eval_time: 9m, alertname: RetryRouterRecordsLost }
      - eval_time: 10m
        alertname: RetryRouterRecordsLost
        exp_alerts:
          - exp_labels: { severity: critical, job: r, tier: retry_10m }
            exp_annotations:
              summary: Records of retry_10m were deleted before they were delivered.
              runbook: docs/operations.md#retryrouterrecordslost
      - { eval_time: 90m, alertname: RetryRouterRecordsLost }
      - eval_time: 121m
        alertname: RetryRouterRecordsLost
        exp_alerts:
          - exp_labels: { severity: critical, job: r, tier: retry_10m }
            exp_annotations:
              summary: Records of retry_10m were deleted before they were delivered.
              runbook: docs/operations.md#retryrouterrecordslost

  - name: the archive falls behind on one router
    interval: 1m
    input_series:
      - series: retry_router_archive_behind_seconds{job="r", instance="a"}
        values: 2x30
      - series: retry_router_archive_behind_seconds{job="r", instance="b"}
        values: 2x9 0+60x15 2x4
    alert_rule_test:
      - { eval_time: 9m, alertname: RetryRouterArchiveBehind }
      - { eval_time: 20m, alertname: RetryRouterArchiveBehind }
      - eval_time: 21m
        alertname: RetryRouterArchiveBehind
        exp_alerts:
          - exp_labels: { severity: warning, job: r }
            exp_annotations:
              summary: The archive is 11m 0s behind the dead-letter topics.
              runbook: docs/operations.md#retryrouterarchivebehind
      - { eval_time: 26m, alertname: RetryRouterArchiveBehind }

  - name: dead letters missed before the first scrape, and more later
    interval: 1m
    input_series:
      - series: retry_router_archive_missed_total{job="r", instance="a"}
        values: 0x130
      - series: retry_router_archive_missed_total{job="r", instance="b"}
        values: _x10 7x109 8x10
    alert_rule_test:
      - { eval_time: 9m, alertname: RetryRouterArchiveMissed }
      - eval_time: 10m
        alertname: RetryRouterArchiveMissed
        exp_alerts:
          - exp_labels: { severity: critical, job: r }
            exp_annotations:
              summary: Dead letters were deleted before they were archived.
              runbook: docs/operations.md#retryrouterarchivemissed
      - { eval_time: 90m, alertname: RetryRouterArchiveMissed }
      - eval_time: 121m
        alertname: RetryRouterArchiveMissed
        exp_alerts:
          - exp_labels: { severity: critical, job: r }
            exp_annotations:
              summary: Dead letters were deleted before they were archived.
              runbook: docs/operations.md#retryrouterarchivemissed

  - name: one breaker opens, recovers and closes, and one with no group outlasts max_hold
    interval: 1m
    input_series:
      - series: retry_router_breaker{job="r", instance="a", origin="orders", group="payments", exception="Timeout", state="open"}
        values: _ 1x2 0x9
      - series: retry_router_breaker_opened_timestamp_seconds{job="r", instance="b", origin="orders", group="payments", exception="Timeout"}
        values: _ 50x3 0x8
      - series: retry_router_breaker{job="r", instance="a", origin="orders", group="payments", exception="Timeout", state="recovering"}
        values: _x4 1 0x8
      - series: retry_router_breaker_opened_timestamp_seconds{job="r", instance="a", origin="orders", group="payments", exception="Timeout"}
        values: _ 50x3 0x8
      - series: retry_router_breaker{job="r", instance="a", origin="mail", exception="(none)", state="open"}
        values: _x7 1x2 0x3
      - series: retry_router_breaker{job="r", instance="a", origin="mail", exception="(none)", state="past_max_hold"}
        values: _x10 1x2 0
      - series: retry_router_breaker_opened_timestamp_seconds{job="r", instance="a", origin="mail", exception="(none)"}
        values: _x7 400x5 0
    alert_rule_test:
      - { eval_time: 0m, alertname: RetryRouterBreakerOpen }
      - eval_time: 1m
        alertname: RetryRouterBreakerOpen
        exp_alerts: &payments
          - exp_labels: { severity: warning, job: r, origin: orders, group: payments, exception: Timeout }
            exp_annotations:
              summary: The breaker of orders (group payments) is open since 1970-01-01 00:00:50 +0000 UTC, on Timeout.
              runbook: docs/operations.md#retryrouterbreakeropen
      - { eval_time: 4m, alertname: RetryRouterBreakerOpen, exp_alerts: *payments }
      - { eval_time: 5m, alertname: RetryRouterBreakerOpen }
      - eval_time: 8m
        alertname: RetryRouterBreakerOpen
        exp_alerts:
          - exp_labels: { severity: warning, job: r, origin: mail, exception: (none) }
            exp_annotations:
              summary: The breaker of mail is open since 1970-01-01 00:06:40 +0000 UTC, on (none).
              runbook: docs/operations.md#retryrouterbreakeropen
      - { eval_time: 8m, alertname: RetryRouterBreakerPastMaxHold }
      - { eval_time: 11m, alertname: RetryRouterBreakerOpen }
      - eval_time: 11m
        alertname: RetryRouterBreakerPastMaxHold
        exp_alerts:
          - exp_labels: { severity: critical, job: r, origin: mail }
            exp_annotations:
              summary: An outage of mail has outlasted max_hold, so its records use their retries.
              runbook: docs/operations.md#retryrouterbreakerpastmaxhold
      - { eval_time: 13m, alertname: RetryRouterBreakerPastMaxHold }

  - name: one router rejects its file until it is mended
    interval: 1m
    input_series:
      - series: retry_router_config_rejected{job="r", instance="a"}
        values: 0x12
      - series: retry_router_config_rejected{job="r", instance="b"}
        values: 0 1 0 0 0 1x4 0x2
    alert_rule_test:
      - { eval_time: 1m, alertname: RetryRouterConfigRejected }
      - { eval_time: 4m, alertname: RetryRouterConfigRejected }
      - eval_time: 7m
        alertname: RetryRouterConfigRejected
        exp_alerts:
          - exp_labels: { severity: warning, job: r, instance: b }
            exp_annotations:
              summary: b rejected its configuration file, and runs the previous one.
              runbook: docs/operations.md#retryrouterconfigrejected
      - { eval_time: 10m, alertname: RetryRouterConfigRejected }

  - name: a subscription that stays stopped or far behind, and not one that stumbles or is paused
    interval: 1m
    input_series:
      - series: retry_router_subscription_state{job="r", instance="a", group="billing", state="down"}
        values: 0 1 0 0 1x4 0x20
      - series: retry_router_subscription_state{job="r", instance="a", group="mail", state="paused"}
        values: 1x30
      - series: retry_router_subscription_lag{job="r", instance="a", group="billing", topic="orders"}
        values: 5000x30
      - series: retry_router_subscription_lag{job="r", instance="a", group="mail", topic="orders"}
        values: 5000x30
    alert_rule_test:
      - { eval_time: 3m, alertname: RetryRouterSubscriptionStopped }
      - eval_time: 7m
        alertname: RetryRouterSubscriptionStopped
        exp_alerts:
          - exp_labels: { severity: critical, job: r, group: billing, state: down }
            exp_annotations:
              summary: The subscription billing is down, and its records wait.
              runbook: docs/operations.md#retryroutersubscriptionstopped
      - { eval_time: 20m, alertname: RetryRouterSubscriptionBehind }
      - eval_time: 26m
        alertname: RetryRouterSubscriptionBehind
        exp_alerts:
          - exp_labels: { severity: warning, job: r, group: billing }
            exp_annotations:
              summary: The subscription billing is 5k records behind.
              runbook: docs/operations.md#retryroutersubscriptionbehind

  - name: a spool that stays deep or is nearly full, and not one that has a burst
    interval: 1m
    input_series:
      - series: retry_client_spool_depth{job="shop", spool="burst"}
        values: 0x5 900x2 0x10
      - series: retry_client_spool_depth{job="shop", spool="stuck"}
        values: 0x5 900x12
      - series: retry_client_spool_used_ratio{job="shop", spool="small"}
        values: 0.5x10 0.9x7
    alert_rule_test:
      - { eval_time: 9m, alertname: RetryClientSpoolBacklog }
      - eval_time: 14m
        alertname: RetryClientSpoolBacklog
        exp_alerts:
          - exp_labels: { severity: warning, job: shop, spool: stuck }
            exp_annotations:
              summary: Records are piling up in the spool stuck.
              runbook: docs/operations.md#retryclientspoolbacklog
          - exp_labels: { severity: warning, job: shop, spool: small }
            exp_annotations:
              summary: Records are piling up in the spool small.
              runbook: docs/operations.md#retryclientspoolbacklog
