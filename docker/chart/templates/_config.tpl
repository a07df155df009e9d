{{/*
Writes levels.toml. Helm reads every number of a values file as a float, and toToml would write 6 as 6.0,
which the router refuses. JSON writes it as 6, and JSON's strings, numbers and lists are valid TOML.
*/}}

{{/* (list INTO PREFIX MAP): copies MAP's leaves into INTO, so that nested and dotted keys mean the same. */}}
{{- define "retry-router.flatten" -}}
  {{- $into := index . 0 -}}
  {{- $prefix := index . 1 -}}
  {{- range $key, $value := index . 2 -}}
    {{- if kindIs "map" $value -}}
      {{- include "retry-router.flatten" (list $into (print $prefix $key ".") $value) -}}
    {{- else if not (kindIs "invalid" $value) -}}
      {{- $_ := set $into (print $prefix $key) $value -}}
    {{- end -}}
  {{- end -}}
{{- end -}}

{{/* (list KEY TEXT): fails if TEXT is a secret, or a URL with one. The message leaves TEXT out. */}}
{{- define "retry-router.refuseSecret" -}}
  {{- $key := index . 0 -}}
  {{- $literal := regexReplaceAll `\$\{\w+(:-)?\}` (index . 1) "" -}}
  {{- /* What is left of a list of variables, or of an authorization's scheme, is no secret. */ -}}
  {{- $literal = regexReplaceAll `^(?i:bearer |basic )?[][, ]*$` $literal "" -}}
  {{- $secretKey := regexMatch `^token$|^headers\.(?i:.*(authorization|key|token))$|(password|passphrase|secret|key\.pem|jaas\.config|oauthbearer\.config)$` $key -}}
  {{- $secretUrl := and (has $key (list "archive" "url" "deduplicate")) (regexMatch `://[^:/@]*:[^@]+@|[?&]password=[^&]` $literal) -}}
  {{- if or $secretUrl (and $secretKey $literal) -}}
    {{- fail (printf "config: `%s` would put a secret in the ConfigMap. Write ${NAME} in its place, and set secretEnv.NAME" $key) -}}
  {{- end -}}
{{- end -}}

{{/* (list HEADER DEFAULTS MAP): one table, or nothing if it has no keys. */}}
{{- define "retry-router.table" -}}
  {{- $header := index . 0 -}}
  {{- $leaves := index . 1 -}}
  {{- include "retry-router.flatten" (list $leaves "" (index . 2)) -}}
  {{- if and $header $leaves -}}
    {{- print "\n\n" $header -}}
  {{- end -}}
  {{- range $key, $value := $leaves -}}
    {{- include "retry-router.refuseSecret" (list $key (toString $value)) -}}
    {{- /* --set gives a fraction as a string. */ -}}
    {{- if and (has $key (list "jitter" "max_rate" "backoff.factor")) (regexMatch `^[0-9]*\.?[0-9]+$` (toString $value)) -}}
      {{- $value = float64 $value -}}
    {{- end -}}
    {{- /* One property's name can be the start of another's, which bare dotted keys do not allow. */ -}}
    {{- $bare := and (ne $header "[kafka]") (regexMatch `^[\w-]+(\.[\w-]+)*$` $key) -}}
    {{- printf "\n%s = %s" ($bare | ternary $key (toRawJson $key)) (toRawJson $value) -}}
  {{- end -}}
{{- end -}}

{{- define "retry-router.kafka" -}}
  {{- $mechanism := .Values.kafka.mechanism -}}
  {{- $secret := .Values.kafka.secret.name -}}
  {{- $kafka := dict "bootstrap.servers" (.Values.kafka.brokers | join "," | required "set kafka.brokers") -}}
  {{- if $mechanism -}}
    {{- $kafka = merge $kafka (dict "security.protocol" "SASL_SSL" "sasl.mechanism" $mechanism) -}}
  {{- end -}}
  {{- if regexMatch "^(PLAIN|SCRAM)" $mechanism -}}
    {{- $_ := required (printf "%s needs kafka.secret.name" $mechanism) $secret -}}
    {{- $kafka = merge $kafka (dict "sasl.username" "${KAFKA_USERNAME}" "sasl.password" "${KAFKA_PASSWORD}") -}}
  {{- else if eq $mechanism "OAUTHBEARER" -}}
    {{- $_ := set $kafka "sasl.oauthbearer.method" "oidc" -}}
    {{- if $secret -}}
      {{- $kafka = merge $kafka (dict "sasl.oauthbearer.client.id" "${KAFKA_USERNAME}" "sasl.oauthbearer.client.secret" "${KAFKA_PASSWORD}") -}}
    {{- end -}}
  {{- else if $secret -}}
    {{- fail "kafka.secret needs a kafka.mechanism that logs in with it: PLAIN, SCRAM-SHA-256, SCRAM-SHA-512 or OAUTHBEARER" -}}
  {{- end -}}
  {{- include "retry-router.table" (list "[kafka]" $kafka .Values.config.kafka) -}}
{{- end -}}

{{- define "retry-router.http" -}}
  {{- $token := empty .Values.console.secret.name | ternary dict (dict "token" "${CONSOLE_TOKEN}") -}}
  {{- include "retry-router.table" (list "[http]" $token (omit .Values.config.http "user" "proxy")) -}}
{{- end -}}

{{- define "retry-router.users" -}}
  {{- $proxy := .proxy | default dict -}}
  {{- range .user -}}
    {{- include "retry-router.table" (list "[[http.user]]" dict .) -}}
  {{- end -}}
  {{- include "retry-router.table" (list "[http.proxy]" dict (omit $proxy "group")) -}}
  {{- range $proxy.group -}}
    {{- include "retry-router.table" (list "[[http.proxy.group]]" dict .) -}}
  {{- end -}}
{{- end -}}

{{- define "retry-router.config" -}}
  {{- $config := .Values.config -}}
  {{- if not (or $config.origins $config.subscription) -}}
    {{- fail "set config.origins to the topics that records may return to, or config.subscription" -}}
  {{- end -}}
  {{- if and (hasPrefix "sqlite:" (dig "dead_letters" "archive" "" $config)) (gt (int .Values.replicas) 1) -}}
    {{- fail "each pod would have its own SQLite archive, with its own ids. Set archive.secret.name, or replicas to 1" -}}
  {{- end -}}
  {{- $archive := empty .Values.archive.secret.name | ternary dict (dict "archive" "${ARCHIVE_URL}") -}}
  {{- $topics := $config.topics | default dict -}}
  {{- include "retry-router.table" (list "" dict (omit $config "kafka" "topics" "dead_letters" "schema_registry" "http" "policy" "subscription")) -}}
  {{- include "retry-router.kafka" . -}}
  {{- include "retry-router.table" (list "[topics]" dict (omit $topics "settings")) -}}
  {{- include "retry-router.table" (list "[topics.settings]" dict $topics.settings) -}}
  {{- include "retry-router.table" (list "[dead_letters]" $archive $config.dead_letters) -}}
  {{- include "retry-router.table" (list "[schema_registry]" dict $config.schema_registry) -}}
  {{- include "retry-router.http" . -}}
  {{- include "retry-router.users" $config.http -}}
  {{- range $config.policy -}}
    {{- include "retry-router.table" (list "[[policy]]" dict .) -}}
  {{- end -}}
  {{- range $config.subscription -}}
    {{- include "retry-router.table" (list "[[subscription]]" dict .) -}}
  {{- end -}}
{{- end -}}

{{/* Changes with the keys that a running router cannot take up. */}}
{{- define "retry-router.restartChecksum" -}}
  {{- $prefix := .Values.config.prefix | default "retry" -}}
  {{- $guarantee := .Values.config.guarantee | default "at-least-once" -}}
  {{- list $prefix $guarantee (include "retry-router.kafka" .) (include "retry-router.http" .) | toJson | sha256sum -}}
{{- end -}}
