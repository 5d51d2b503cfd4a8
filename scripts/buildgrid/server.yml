# scripts/test-buildgrid fills in the words in capitals.
server:
  - !channel { address: "ADDRESS", insecure-mode: true }
thread-pool-size: 100
authorization: { method: none }
monitoring: { enabled: false }

connections:
  - !sql-connection &database { connection-string: "DATABASE" }
storages:
  - !disk-storage &blobs { path: blobs }
caches:
  - !lru-action-cache &results { storage: *blobs, max-cached-refs: 10000, cache-failed-actions: false }
schedulers:
  - !sql-scheduler &scheduler
    sql: *database
    storage: *blobs
    action-cache: *results
    property-set: !dynamic-property-set { match-property-keys: [pool] }
    assigners:
      - !priority-age-assigner { count: 1, interval: 0.1 }

instances:
  - name: ""
    services:
      - !execution { scheduler: *scheduler }
      - !action-cache { cache: *results }
      - !cas { storage: *blobs }
      - !bytestream { storage: *blobs }
