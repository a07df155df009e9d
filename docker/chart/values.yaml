# docs/kubernetes.md has examples. Only `kafka.brokers` is required, and `config.origins` or `config.subscription`.
# No secret goes in here: name the Secret that holds it.

image:
  repository: retry-router
  # The chart's appVersion, if empty.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

replicas: 2

kafka:
  # A list, or one string with commas.
  brokers: ""
  # PLAIN, SCRAM-SHA-256, SCRAM-SHA-512, OAUTHBEARER or AWS_MSK_IAM. Each turns TLS on too.
  mechanism: ""
  # The login. For OAUTHBEARER, the two keys hold the client's id and secret.
  secret:
    name: ""
    usernameKey: username
    passwordKey: password

# A postgres:// or mysql:// URL. Without one, routers archive nothing.
archive:
  secret:
    name: ""
    key: url

# Without this token, `config.http.user` or `config.http.proxy`, the console is not served.
console:
  secret:
    name: ""
    key: token
  service:
    type: ClusterIP
    annotations: {}

# levels.toml, as YAML: every key of docs/configuration.md. It overrides what the values above put there.
config:
  levels: [5s, 30s, 2m, 10m]
  origins: []
  http:
    listen: 0.0.0.0:9464

# Variables, which `config` reads as ${NAME}. They are NAME: text, and NAME: {name: SECRET, key: KEY}.
env: {}
secretEnv: {}
# Names of Secrets. Each key becomes the file /etc/secrets/SECRET/KEY.
secretFiles: []

serviceAccount:
  create: true
  # The StatefulSet's name, if empty.
  name: ""
  annotations: {}

disruptionBudget:
  enabled: true
  maxUnavailable: 1

# These two need the Prometheus operator. `labels` are those that your Prometheus selects by.
serviceMonitor:
  enabled: false
  interval: 15s
  labels: {}
prometheusRule:
  enabled: false
  labels: {}

resources:
  requests:
    cpu: 250m
    memory: 256Mi
  limits:
    memory: 512Mi

podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  seccompProfile:
    type: RuntimeDefault

podAnnotations: {}
podLabels: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
# The node labels to spread the pods over, where the cluster allows it.
spreadOver: [kubernetes.io/hostname]
