{{- if or .Values.console.secret.name .Values.config.http.token .Values.config.http.user .Values.config.http.proxy -}}
apiVersion: v1
kind: Service
metadata:
  name: {{ include "retry-router.name" . }}-console
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "retry-router.labels" . | nindent 4 }}
    app.kubernetes.io/component: console
  {{- with .Values.console.service.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ .Values.console.service.type }}
  # The console is needed most when the routers are not ready.
  publishNotReadyAddresses: true
  # Some of the page's figures are those of the router that serves it.
  sessionAffinity: ClientIP
  selector:
    {{- include "retry-router.selector" . | nindent 4 }}
  ports:
    - name: http
      port: 9464
      targetPort: http
{{- end }}
