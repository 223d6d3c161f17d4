# NetFlow and IPFIX from routers. In .env, set FLOWSIEVE_NETFLOW_ADDRESS and
# COMPOSE_FILE=docker-compose.yml:docker-compose.netflow.yml. See docs/sensors.md.

x-netflow: &netflow
  build: {context: ., target: netflow}
  init: true
  restart: unless-stopped
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging:
    driver: json-file
    options: {max-size: 20m, max-file: "5"}

services:
  # It parses datagrams from anyone who can reach it, so it holds no secret and shares no network.
  nfcapd:
    <<: *netflow
    # A new file each minute, and the oldest are deleted past 2 GB or a week.
    entrypoint:
      - sh
      - -c
      - nfexpire -u "$$0" -s 2G -t 1w -w 90 && exec nfcapd -w "$$0" -e -y -t 60 "$$@"
    command: [/netflow, -b, 0.0.0.0, -p, "2055"]
    ports:
      - host_ip: ${FLOWSIEVE_NETFLOW_ADDRESS:?Set it to the address of this host that routers send to}
        published: ${FLOWSIEVE_NETFLOW_PORT:-2055}
        target: 2055
        protocol: udp
    networks: [netflow]
    volumes: ["netflow-files:/netflow"]

  netflow:
    <<: *netflow
    command: [watch, /netflow, --sensor, netflow, --state, /data, --to, "http://flowsieve:8000"]
    environment:
      FLOWSIEVE_SECRETS_DIR: /run/flowsieve
      FLOWSIEVE_LOG_FORMAT: json
      no_proxy: flowsieve
    volumes:
      - feed-secrets:/run/flowsieve:ro
      - netflow-files:/netflow:ro
      - netflow-state:/data
    depends_on:
      flowsieve: {condition: service_healthy}

networks:
  netflow:

volumes:
  netflow-files:
  netflow-state:
