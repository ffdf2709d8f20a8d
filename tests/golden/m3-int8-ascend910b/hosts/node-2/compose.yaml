# Rendered by m3deploy. `m3deploy stage` puts the weights and secrets in place; then copy the bundle
# to the node and run `docker compose up -d` in this folder. Use this or `m3deploy apply`, not both.
# yamllint disable rule:line-length
name: "m3deploy-m3-int8-ascend910b"
services:
  engine-0:
    image: "quay.io/ascend/vllm-ascend:v0.30.0"
    command: ["/bin/sh", "/var/lib/m3deploy/deployments/m3-int8-ascend910b/servers/engine-0/launch.sh"]
    network_mode: host
    ipc: host
    restart: unless-stopped
    stop_grace_period: 30s
    logging: {driver: json-file, options: {"max-size": "100m", "max-file": "3"}}
    environment:
      M3_FABRIC_ADDRESS: "${M3_FABRIC_ADDRESS:?set it, or put it in .env}"
      M3_FABRIC_INTERFACE: "${M3_FABRIC_INTERFACE:?set it, or put it in .env}"
      M3_HEAD_ADDRESS: "${M3_HEAD_ADDRESS:?set it, or put it in .env}"
      M3_STATE: "/var/lib/m3deploy"
    configs:
      - {source: engine-0-launch.sh, target: "/var/lib/m3deploy/deployments/m3-int8-ascend910b/servers/engine-0/launch.sh"}
      - {source: engine-0-launcher.py, target: "/var/lib/m3deploy/deployments/m3-int8-ascend910b/servers/engine-0/launcher.py"}
    volumes:
      - type: bind
        source: "/usr/local/dcmi"
        target: "/usr/local/dcmi"
        read_only: true
        bind: {create_host_path: false}
      - type: bind
        source: "/usr/local/bin/npu-smi"
        target: "/usr/local/bin/npu-smi"
        read_only: true
        bind: {create_host_path: false}
      - type: bind
        source: "/usr/local/Ascend/driver/lib64"
        target: "/usr/local/Ascend/driver/lib64"
        read_only: true
        bind: {create_host_path: false}
      - type: bind
        source: "/usr/local/Ascend/driver/version.info"
        target: "/usr/local/Ascend/driver/version.info"
        read_only: true
        bind: {create_host_path: false}
      - type: bind
        source: "/usr/local/Ascend/driver/tools/hccn_tool"
        target: "/usr/local/Ascend/driver/tools/hccn_tool"
        read_only: true
        bind: {create_host_path: false}
      - type: bind
        source: "/etc/ascend_install.info"
        target: "/etc/ascend_install.info"
        read_only: true
        bind: {create_host_path: false}
      - type: bind
        source: "${M3_STATE:-/var/lib/m3deploy}/weights/Eco-Tech--MiniMax-M3-w8a8-0626/unpinned"
        target: "/var/lib/m3deploy/weights/Eco-Tech--MiniMax-M3-w8a8-0626/unpinned"
        read_only: true
        bind: {create_host_path: false}
      - type: bind
        source: "${M3_STATE:-/var/lib/m3deploy}/weights/Inferact--MiniMax-M3-EAGLE3-GQA/unpinned"
        target: "/var/lib/m3deploy/weights/Inferact--MiniMax-M3-EAGLE3-GQA/unpinned"
        read_only: true
        bind: {create_host_path: false}
      - type: bind
        source: "${M3_STATE:-/var/lib/m3deploy}/deployments/m3-int8-ascend910b/cache"
        target: "/root/.cache"
        read_only: false
        bind: {create_host_path: true}
    devices:
      - "/dev/davinci0"
      - "/dev/davinci1"
      - "/dev/davinci2"
      - "/dev/davinci3"
      - "/dev/davinci4"
      - "/dev/davinci5"
      - "/dev/davinci6"
      - "/dev/davinci7"
      - "/dev/davinci_manager"
      - "/dev/devmm_svm"
      - "/dev/hisi_hdc"
    shm_size: 107374182400
configs:
  engine-0-launch.sh:
    file: "./engine-0.sh"
  engine-0-launcher.py:
    file: "../../node/launcher.py"
