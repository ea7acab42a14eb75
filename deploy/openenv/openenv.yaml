spec_version: 1
name: dispatchlab
version: 0.1.0
type: space
runtime: fastapi
port: 8000
validation:
  reward:
    range: [0.0, 1.0]
    oracle_tolerance: 0.0
    floor_margin: 0.5
  resources:
    cpu: 1.0
    memory_mb: 2048
    disk_mb: 2048
    episode_timeout_s: 120.0
  network:
    mode: no-network
  capabilities:
    verifier:
      kind: reward_channel
  types:
    tags: [logistics, planning]
  execution:
    kind: openenv_ws
    dockerfile: Dockerfile
    probe_path: validation/runtime.json
