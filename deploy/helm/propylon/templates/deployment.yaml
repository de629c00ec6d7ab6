{{- $config := include "propylon.config" . | fromYaml }}
{{- $name := include "propylon.name" . }}
{{- $isEmbedded := eq .Values.store.backend "embedded" }}
{{- $archiveFolder := ($config.archive).folder }}
{{- $image := printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) }}
{{- with .Values.image.digest }}{{ $image = printf "%s@%s" $.Values.image.repository . }}{{ end -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "propylon.metadata" (list . "") | nindent 2 }}
spec:
  replicas: {{ int .Values.replicas }}
  {{- if or $isEmbedded $archiveFolder }}
  # One process holds the store's file, and one node a volume.
  strategy: {type: Recreate}
  {{- else }}
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  {{- end }}
  selector:
    matchLabels:
      {{- include "propylon.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "propylon.labels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      annotations:
        {{- $checksum := dict "checksum/config" (include "propylon.files" . | sha256sum) }}
        {{- merge $checksum .Values.podAnnotations | toYaml | nindent 8 }}
    spec:
      serviceAccountName: {{ include "propylon.serviceAccount" . | quote }}
      automountServiceAccountToken: true
      enableServiceLinks: false
      terminationGracePeriodSeconds: {{ include "propylon.gracePeriod" $config.serving }}
      securityContext:
        {{- toYaml .Values.podSecurityContext | nindent 8 }}
      {{- range $key := list "imagePullSecrets" "priorityClassName" "affinity" "nodeSelector" "tolerations" "topologySpreadConstraints" }}
      {{- with get $.Values $key }}
      {{- dict $key . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      {{- if not .Values.topologySpreadConstraints }}
      topologySpreadConstraints:
      {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
      - topologyKey: {{ . }}
        maxSkew: 1
        whenUnsatisfiable: ScheduleAnyway
        # Pods that a rollout is about to end do not count.
        matchLabelKeys: [pod-template-hash]
        labelSelector:
          matchLabels:
            {{- include "propylon.selector" $ | nindent 12 }}
      {{- end }}
      {{- end }}
      containers:
      - name: propylon
        image: {{ $image | quote }}
        imagePullPolicy: {{ .Values.image.pullPolicy | quote }}
        args: [serve, --config, /etc/propylon/config/gateway.yaml]
        env:
        - {name: PROPYLON_LOG, value: {{ .Values.log.level | quote }}}
        - {name: PROPYLON_LOG_FORMAT, value: {{ .Values.log.format | quote }}}
        {{- with .Values.extraEnv }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
        {{- with .Values.archive.credentialsSecret }}
        envFrom:
        - secretRef: {name: {{ quote . }}}
        {{- end }}
        ports:
        - {name: https, containerPort: {{ include "propylon.port" $config.serving }}}
        - {name: admin, containerPort: {{ include "propylon.port" $config.admin }}}
        {{- with ($config.admission).webhook }}
        - {name: webhook, containerPort: {{ include "propylon.port" . }}}
        {{- end }}
        # Only readiness depends on the API server: a restart would not end its outage.
        startupProbe:
          httpGet: {path: /livez, port: admin}
          periodSeconds: 1
          failureThreshold: 60
        livenessProbe:
          httpGet: {path: /livez, port: admin}
          periodSeconds: 10
          timeoutSeconds: 5
        readinessProbe:
          httpGet: {path: /readyz, port: admin}
          periodSeconds: 2
          timeoutSeconds: 2
          failureThreshold: 2
        resources:
          {{- toYaml .Values.resources | nindent 10 }}
        securityContext:
          {{- toYaml .Values.securityContext | nindent 10 }}
        terminationMessagePolicy: FallbackToLogsOnError
        volumeMounts:
        - {name: config, mountPath: /etc/propylon/config, readOnly: true}
        - {name: tls, mountPath: /etc/propylon/tls, readOnly: true}
        {{- range $index, $secret := .Values.secretMounts }}
        - {name: secret-{{ $index }}, mountPath: {{ print "/etc/propylon/secrets/" $secret | quote }}, readOnly: true}
        {{- end }}
        {{- if .Values.clusterSecrets }}
        # With a subPath, the kubelet's updates would not arrive.
        - {name: clusters, mountPath: {{ $config.clusterFolder | quote }}, readOnly: true}
        {{- end }}
        {{- if $isEmbedded }}
        - {name: store, mountPath: /var/lib/propylon}
        {{- end }}
        {{- with $archiveFolder }}
        - {name: archive, mountPath: {{ dir . }}}
        {{- end }}
        {{- with .Values.extraVolumeMounts }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      volumes:
      - name: config
        configMap: {name: {{ $name | quote }}}
      - name: tls
        secret: {secretName: {{ include "propylon.tlsSecret" . | quote }}, defaultMode: 0440}
      {{- range $index, $secret := .Values.secretMounts }}
      - name: secret-{{ $index }}
        secret: {secretName: {{ $secret | quote }}, defaultMode: 0440}
      {{- end }}
      {{- with .Values.clusterSecrets }}
      # Each Secret gives only the files that bear its name, so none can replace another's.
      # Each is optional, since a missing one would stop new pods, and the updates of all the others.
      - name: clusters
        projected:
          defaultMode: 0440
          sources:
          {{- range sortAlpha . }}
          - secret:
              name: {{ quote . }}
              optional: true
              items:
              {{- range list (print . ".yaml") (print . ".kubeconfig") }}
              - {key: {{ quote . }}, path: {{ quote . }}}
              {{- end }}
          {{- end }}
      {{- end }}
      {{- if $isEmbedded }}
      - name: store
        persistentVolumeClaim: {claimName: {{ .Values.store.persistence.existingClaim | default $name | quote }}}
      {{- end }}
      {{- if $archiveFolder }}
      - name: archive
        persistentVolumeClaim: {claimName: {{ .Values.archive.persistence.existingClaim | default (print $name "-archive") | quote }}}
      {{- end }}
      {{- with .Values.extraVolumes }}
      {{- toYaml . | nindent 6 }}
      {{- end }}
