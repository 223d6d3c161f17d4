# docker compose -f docker-compose.yml -f docker-compose.gpu.yml up --build
# Needs an NVIDIA driver for CUDA 13, and the NVIDIA Container Toolkit.
services:
  flowsieve:
    build: {target: gpu}
    environment:
      # With cuda, an unusable GPU stops the service. With auto, it would quietly use the CPU.
      FLOWSIEVE_DEVICE: ${FLOWSIEVE_DEVICE:-cuda}
    deploy:
      resources:
        reservations:
          devices:
            - {driver: nvidia, count: 1, capabilities: [gpu]}
