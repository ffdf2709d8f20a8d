# Faults between processes and between nodes.
- code: port-in-use
  message: A port that the server needs is taken.
  fix: >-
    Stop what listens there (`m3deploy preflight` names it) or change serving.port. Do not set VLLM_PORT under
    engine.env: the workers would race for it.
  phrases:
    - Address already in use
    - EADDRINUSE
    - port is already allocated
    - "Error: * port * is already in use"
    - "Exception: * port * is already in use"
    - "Error: * port * is not available in"
    - is used by a process already
    - Could not bind port
    - Could not find open port
    - "The server socket has failed to listen"
    - "EJ0003 * bind"
    - "IP address * port * have already been bound"

- code: network-interface
  message: The ranks chose an interface or address on which they cannot reach each other.
  fix: Set fabric_interface and fabric_address for each of the nodes, and remove *_SOCKET_IFNAME and VLLM_HOST_IP from engine.env.
  phrases:
    - Gloo connectFullMesh failed
    - "Connection refused, remote=[127."
    - "gloo * Connection refused"
    - "gloo * connect [127."
    - "Unable to find address for: "
    - "Unable to find interface for"
    - "gloo * ss1.ss_family == ss2.ss_family"
    - no socket interface found
    - "NET/Socket : no interface found"
    - "NCCL WARN * Connect to 127."
    - "NCCL WARN * Connect to 172.17."
    - "NCCL WARN * Connect to fe80:"
    - "NCCL WARN * Network is unreachable"
    - "NCCL WARN * Connect to * Software caused connection abort"
    - Every node should have a unique IP address
    - "No available node types can fulfill resource request * node:"
    - Cannot assign requested address
    - "ZMQError: No such device"
    - "HCCL_SOCKET_IFNAME * invalid"
    - "HCCL_IF_IP * invalid"

- code: network-interface
  message: The node's name does not resolve, so Gloo listens on loopback, where no other node can reach it.
  fix: If the replica spans nodes, set fabric_interface for each of them.
  rank: hint
  near: [nnodes=2, "'nnodes': 2", "Connection refused"]
  phrases: ["Unable to resolve hostname to a (local) address"]

- code: network-interface
  message: A host's name does not resolve.
  fix: Give the nodes a fabric_address each, and check the names under engine.args and engine.env.
  rank: symptom
  phrases: ["socket.gaierror: "]

- code: firewall
  message: A connection between two nodes was rejected or dropped, as a firewall does.
  fix: Allow all TCP between the replica's nodes, since the ranks use random ports. `m3deploy preflight` tries real connections.
  phrases:
    - No route to host
    - "Gloo connectFullMesh failed * No route to host"
    - "NCCL WARN * Connect to * Connection timed out"
    - "NCCL WARN * connect * returned * timed out"
    - "gloo * connect * Connection timed out"
    - "NCCL WARN * connect * Operation not permitted"

- code: rendezvous-timeout
  message: The replica's ranks never all met.
  fix: >-
    Read the log of the node that is missing. If it was running, check the head's fabric_address and that no firewall
    stands between the nodes: `m3deploy preflight` tries both.
  rank: symptom
  phrases:
    - "client socket has timed out after"
    - "client socket has failed to connect to any network address"
    - "Timed out after * waiting for clients"
    - "DistStoreError"
    - Timed out initializing process group
    - "store->get( * got error"
    - Failed to receive worker ports from node 0
    - Failed to connect to GCS
    - "Error: Barrier * timed out after"
    - "Error: Socket Timeout"
    - "wait timeout after * keys:"

- code: rdma
  message: RDMA between the nodes does not work.
  fix: >-
    Check the links with `ibstat`, then name working adapters in NCCL_IB_HCA (on RoCE also NCCL_IB_GID_INDEX) under
    engine.env. NCCL_IB_DISABLE set to "1" falls back to TCP, slowly.
  phrases:
    - "ibv_modify_qp failed"
    - "ibv_modify_qp failed with * Network is unreachable"
    - "NET/IB * Got completion * error"
    - "NET/IB * Got completion * status="
    - transport retry counter exceeded
    - "NCCL WARN * ibv_create_qp failed"
    - "NCCL WARN * network IB not found"

- code: imex
  message: NVLink joins the nodes, but their IMEX channel or daemon does not work.
  fix: >-
    Run `nvidia-imex-ctl -N`, which shows the nodes that the daemon has joined. To do without NVLink between nodes, set
    NCCL_MNNVL_ENABLE to "0" under engine.env.
  phrases:
    - "MNNVL (cliqueSize * is available but not working"

- code: peer-to-peer
  message: Two GPUs of one node cannot reach each other's memory.
  fix: Upgrade the driver, and switch off PCIe ACS. Meanwhile set NCCL_CUMEM_HOST_ENABLE to "0", or NCCL_P2P_DISABLE to "1", under engine.env.
  phrases:
    - peer access is not supported between these two devices
    - peer mapping resources exhausted
    - hipIpcGetMemHandle failed

- code: network-topology
  message: HCCL could not set up the links between the NPUs.
  fix: >-
    Every NPU port must reach every other through a switch; cables from machine to machine are not enough.
    `m3deploy preflight` checks each chip's address, link and health.
  phrases:
    - HcclAllocComResourceByTiling
    - "EI0009 * Transport init error"
    - "EI0013 * CQE"
    - error cqe status

- code: node-mismatch
  message: The nodes of one replica run different software.
  fix: Run `m3deploy lock` to pin engine.image by digest, then apply, so that every node has the same image.
  phrases:
    - "Version mismatch: The cluster was started with"
    - "NCCL WARN * Mismatched NCCL version"
    - "NCCL WARN * Message truncated"
    - "Configuration mismatch detected for engine"
    - "EI0008 * CANN versions"
    - "EI0005 * inconsistent"
    - "Error: * Ray version mismatch"
    - "Error: * Python * version mismatch"

- code: proxy
  message: An HTTP proxy caught a request that was meant for the server itself or for the hub.
  fix: Remove http_proxy and https_proxy from engine.env and Docker's config.json, or add 0.0.0.0, 127.0.0.1 and the nodes to no_proxy.
  phrases:
    - "res=<Response [502]"
    - "res=<Response [503]>, res.text='<"
    - "res=<Response [504]"
    - "res=<Response [403]"
    - "res=<Response [407]"
    - "Error: * Response [502]"
    - ProxyError
    - Unable to connect to proxy
    - Unknown scheme for proxy URL
    - Tunnel connection failed

- code: hccl
  message: HCCL could not start on an NPU, usually because a process of an earlier run still holds it.
  fix: Wait until `npu-smi info` lists no process on the chip, then run `m3deploy restart`.
  phrases:
    - Failed to initialize the HCCP process
    - "EJ0001: "

- code: hccl
  message: HCCL timed out waiting for another rank.
  fix: >-
    Read the other nodes' logs first, since one rank's failure stalls the rest. Then run `m3deploy preflight`; for a
    slow load, raise HCCL_CONNECT_TIMEOUT and HCCL_EXEC_TIMEOUT under engine.env.
  rank: symptom
  phrases:
    - EI0002
    - EI0006
    - EI0015
    - Getting socket times out
    - wait socket establish timeout
    - topo exchange server get socket timeout
    - The wait execution of the Notify register times out

- code: hccl
  message: HCCL failed, and does not say why here.
  fix: Run `m3deploy preflight` for each chip's address, link and health, and read CANN's own log in ~/ascend/log.
  rank: symptom
  advice:
    "HCCL_BUFFSIZE is too {}": HCCL_BUFFSIZE is too {}; change it under engine.env.
  phrases:
    - HCCL function error
    - "HCCL error"
    - DIST call hccl api failed
    - "HcclCommInitRootInfo * fail"
    - HCCL_BUFFSIZE is too SMALL

- code: nccl
  message: A collective operation timed out, because one rank crashed, stalled or lost its link.
  fix: Read the other nodes' logs and `dmesg` for that rank. If there is nothing, set NCCL_DEBUG to INFO under engine.env.
  rank: symptom
  phrases:
    - Watchdog caught collective operation timeout
    - "watchdog got stuck for"

- code: nccl
  message: NCCL failed, and does not say why here.
  fix: Set NCCL_DEBUG to INFO under engine.env and diagnose the new log; its NCCL WARN line names the cause. Read the other nodes' logs too.
  rank: symptom
  phrases:
    - "NCCL error"
    - "RCCL error"
    - ncclSystemError
    - ncclInternalError
    - ncclUnhandledCudaError
    - ncclRemoteError
    - ncclInvalidUsage
    - NCCL communicator was aborted
    - "NCCL WARN * Connection closed by remote peer"
    - "NCCL WARN * Connection refused"
    - ncclInvalidArgument

- code: gloo
  message: Another rank went away or stopped answering. The cause is in that rank's log.
  fix: Diagnose the logs of the replica's other nodes (`m3deploy logs`).
  rank: symptom
  phrases:
    - "Connection closed by peer"
    - "gloo * Connection reset by peer"
    - "gloo * Timed out waiting"
    - "gloo * Read error"
    - "DistNetworkError * Connection"
    - monitoredBarrier
    - "Error: * failed to recv, got 0 bytes"

- code: transfer-mismatch
  message: The decoder refuses the prefiller's cache, since the two engines differ.
  fix: >-
    Give both pools the same build of the engine, the same weights at the same path, and the same data type, cache
    type and attention backend. On unlike accelerators the engine may choose these differently.
  phrases:
    - NIXL compatibility hash mismatch
