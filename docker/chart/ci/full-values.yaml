# Everything switched on.
image:
  repository: registry.example.com/retry-router
  tag: 0.1.0
  pullPolicy: Always
  pullSecrets: [registry]
replicas: 3

kafka:
  brokers: [kafka-1:9093, kafka-2:9093]
  mechanism: SCRAM-SHA-512
  secret: {name: kafka-login, usernameKey: user, passwordKey: pass}
archive:
  secret: {name: archive, key: uri}
console:
  secret: {name: console}
  service:
    type: LoadBalancer
    annotations: {service.beta.kubernetes.io/aws-load-balancer-scheme: internal}

config:
  levels: [1s, 5s, 30s, 2m, 10m]
  origins: [orders, orders.*.retry, payments.*]
  entry: 5s
  prefix: shop
  guarantee: exactly-once
  max_delay: 7d
  max_timers: 1000000
  memory: 128MiB
  kafka:
    ssl.ca.location: /etc/secrets/kafka-ca/ca.crt
    ssl.key.password: ${KEY_PASSWORD}
    client.rack: ${RACK}
    fetch.max.bytes: 4194304
    socket: {keepalive: {enable: false}}
  topics:
    create: true
    partitions: 6
    replication: 3
    settings:
      segment.bytes: 104857600
      compression.type: producer
      unclean.leader.election.enable: false
  dead_letters:
    topic: "{origin}.dlq"
    retention: 14d
    keep_resolved: 60d
    keep_open: 180d
    mask: [card, email]
  schema_registry:
    url: http://registry:8081
  http:
    listen: 0.0.0.0:8080
    pause_reasons_in_metrics: false
    user:
      - {name: payments-oncall, token: "${PAYMENTS_TOKEN}", role: operator, origins: [payments.*]}
    proxy:
      secret: ${PROXY_SECRET}
      user_header: X-Forwarded-Email
      group:
        - {name: support, role: viewer}
  policy:
    - origin: payments.*
      backoff: {first: 1s, factor: 1.5, max: 10m}
      jitter: 0.2
      max_age: 1h
      max_rate: 1000000
      group: billing
      exception: [java.net.*, i/o timeout]
      breaker: {share: 0.5, max_hold: 2h}
    - origin: orders
      delays: [5s, 5m]
      retries: 3
      return_to: "{origin}.{group}.retry"
  subscription:
    - group: invoicing
      topics: [invoices.urgent, invoices]
      url: https://invoicing:8443/invoices
      ordered: true
      secret: ["${WEBHOOK_SECRET}", "${OLD_WEBHOOK_SECRET:-}"]
      concurrency: 64
      max_rate: 500
      headers: {Authorization: "Bearer ${KEY_PASSWORD}", X-Tenant: eu}
      tls: {ca: /etc/secrets/kafka-ca/ca.crt}
      deduplicate: redis://cache:6379

env:
  RACK: zone-a
secretEnv:
  KEY_PASSWORD: {name: kafka-login, key: key-password}
  PAYMENTS_TOKEN: {name: console, key: payments}
  PROXY_SECRET: {name: console, key: proxy}
  WEBHOOK_SECRET: {name: webhook, key: secret}
secretFiles: [kafka-ca]

serviceAccount:
  name: router
  annotations: {eks.amazonaws.com/role-arn: "arn:aws:iam::111122223333:role/retry-router"}
disruptionBudget:
  maxUnavailable: 34%
serviceMonitor:
  enabled: true
  interval: 30s
  labels: {release: prometheus}
prometheusRule:
  enabled: true
  labels: {release: prometheus}

resources:
  limits: {memory: 1Gi}
podAnnotations: {example.com/owner: shop}
podLabels: {team: shop}
priorityClassName: important
nodeSelector: {kubernetes.io/os: linux}
tolerations:
  - {key: dedicated, operator: Exists, effect: NoSchedule}
affinity:
  nodeAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
      nodeSelectorTerms:
        - matchExpressions:
            - {key: kubernetes.io/arch, operator: In, values: [amd64]}
spreadOver: [kubernetes.io/hostname, topology.kubernetes.io/zone]
