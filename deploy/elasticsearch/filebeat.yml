# Ships the log that the Caddyfile beside this file writes.
filebeat.inputs:
  - type: filestream
    id: hookguard
    paths:
      - /var/log/hookguard/hookguard*.log
    parsers:
      # Under a name of its own, since `error` is a string here and an object in ECS.
      - ndjson:
          target: hookguard
          add_error_key: true

processors:
  - timestamp:
      field: hookguard.ts
      layouts: ["2006-01-02T15:04:05.999999999Z07:00"]
      ignore_missing: true
  - rename:
      fields:
        - {from: hookguard.msg, to: message}
        - {from: hookguard.level, to: log.level}
        - {from: hookguard.logger, to: log.logger}
        - {from: hookguard.error, to: error.message}
        - {from: hookguard.request_id, to: http.request.id}
      ignore_missing: true
      fail_on_error: false
  - drop_fields:
      fields: [hookguard.ts]
      ignore_missing: true

output.elasticsearch:
  hosts: ["${ELASTICSEARCH_URL}"]
  api_key: "${ELASTICSEARCH_API_KEY}"
