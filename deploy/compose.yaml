# A coordinator and three invented hospitals that enrol, approve and train by themselves. See docs/container.md.
name: fedward

x-fedward: &fedward
  image: localhost/fedward
  pull_policy: never
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-hospital: &hospital
  <<: *fedward
  restart: on-failure
  depends_on:
    synth: {condition: service_completed_successfully}

services:
  synth:
    <<: *fedward
    command: [sh, /demo/synth.sh]
    volumes: ["./demo:/demo:ro", "data:/data"]
    network_mode: none
    healthcheck: {disable: true}

  coordinator:
    <<: *fedward
    command: [sh, /demo/coordinator.sh, "coordinator:8443", "0.0.0.0:8443"]
    volumes: ["./demo:/demo:ro", "exchange:/exchange", "coordinator:/state"]
    healthcheck: {disable: true}  # The image's check is a hospital's, and a coordinator ends with its run.

  city:
    <<: *hospital
    command: [sh, /demo/hospital.sh, city]
    volumes: ["./demo:/demo:ro", "exchange:/exchange", "data:/data:ro", "city:/state"]

  coast:
    <<: *hospital
    command: [sh, /demo/hospital.sh, coast]
    volumes: ["./demo:/demo:ro", "exchange:/exchange", "data:/data:ro", "coast:/state"]

  valley:
    <<: *hospital
    command: [sh, /demo/hospital.sh, valley]
    volumes: ["./demo:/demo:ro", "exchange:/exchange", "data:/data:ro", "valley:/state"]

networks:
  default: {internal: true}  # No way out, and no published port.

volumes: {data: {}, exchange: {}, coordinator: {}, city: {}, coast: {}, valley: {}}
