# Faults of one node: its devices, driver, container runtime, memory and disk.
- code: driver-mismatch
  message: The node's driver does not suit the image, or its own libraries.
  fix: >-
    Upgrade the driver (and reboot, if it was upgraded while loaded), or set engine.image to a build for an older
    CUDA, ROCm or CANN. `m3deploy preflight` compares the two.
  advice:
    "unsatisfied condition: cuda>={}": The image needs a driver for CUDA {}.
  phrases:
    - "unsatisfied condition: cuda"
    - please update your driver to a newer version
    - The NVIDIA driver on your system is too old
    - CUDA driver version is insufficient
    - PTX was compiled with an unsupported toolchain
    - forward compatibility was attempted on non supported HW
    - unsupported display driver / cuda driver combination
    - Driver/library version mismatch
    - NVMLError_LibRmVersionMismatch
    - API call is not supported in the installed CUDA driver
    - CUDA_ERROR_INSUFFICIENT_DRIVER
    - cudaErrorInsufficientDriver
    - cudaErrorUnsupportedPtxVersion
    - CUDA_ERROR_UNSUPPORTED_PTX_VERSION
    - CUDA_ERROR_SYSTEM_DRIVER_MISMATCH
    - "Error: * device kernel image is invalid"
    - "Error: * does not support * driver version"

- code: image-hardware
  message: The image has no kernels for this accelerator, or needs instructions that the CPU lacks.
  fix: Set engine.image to a build for this hardware, and check hardware.accelerator against what the node holds.
  phrases:
    - no kernel image is available for execution
    - "HIP error: invalid device function"
    - hipErrorNoBinaryForGpu
    - is not defined for option 'gpu-name'
    - Unsupported gpu architecture
    - does not match the installed version's device type
    - Illegal instruction (core dumped)
    - "Fatal Python error: Illegal instruction"

- code: cpu-architecture
  message: The image was built for another processor.
  fix: Set engine.image to a build, or an index, for the node's CPU.
  phrases:
    - exec format error
    - no matching manifest for linux

- code: fabric-manager
  message: CUDA cannot start, because the NVSwitch fabric is not set up.
  fix: Install the nvidia-fabricmanager that matches the driver and start it. `nvidia-smi -q` then shows the fabric as Completed.
  phrases:
    - system not yet initialized
    - CUDA_ERROR_SYSTEM_NOT_READY
    - cudaErrorSystemNotReady
    - "Error: * fabric manager is not"
    - Failed to bind NVLink SHARP (NVLS) Multicast memory

- code: gpu-busy
  message: Something else holds memory on a device that this server needs.
  fix: Stop what holds it (`m3deploy preflight` names it), choose other devices for the node, or lower serving.memory_fraction.
  phrases:
    - is less than desired GPU memory utilization
    - "Free memory on device * on startup is less than"
    - The memory capacity is unbalanced
    - Error in memory profiling. Initial free memory
    - Some GPUs may be occupied by other processes
    - Externally held weights on device
    - "CUDA-capable device * busy or unavailable"
    - initialized failed, because the device is used

- code: mig
  message: The GPUs are split into MIG slices, which the engine cannot use as whole devices.
  fix: Switch MIG off with `nvidia-smi -mig 0`, or give the node other devices.
  phrases:
    - "invalid literal for int() with base 10: 'MIG-"
    - "Error: * MIG mode"
    - "Error: * MIG device"

- code: ecc
  message: A device's memory has an error that ECC could not correct.
  fix: Reset the device or reboot the node, and replace the card if it returns. Until then, leave the node out with --exclude.
  phrases:
    - uncorrectable ECC error
    - CUDA_ERROR_ECC_UNCORRECTABLE
    - cudaErrorECCUncorrectable
    - hipErrorECCNotCorrectable
    - multi-bit ECC error
    - "ECC error * uncorrectable"
    - "Error: * double-bit ECC"
    - "NVRM: Xid * ): 48,"
    - "NVRM: Xid * ): 95,"

- code: device-unhealthy
  message: A device or its link has failed.
  fix: Look for the device in `dmesg` and reboot the node. Until it is mended, leave it out with --exclude.
  phrases:
    - has fallen off the bus
    - GPU is lost
    - NVMLError_GpuIsLost
    - Unable to determine the device handle for
    - uncorrectable NVLink error
    - "HW Exception by GPU node"

- code: container-loses-gpu
  message: The container has lost access to its GPUs, as happens when systemd reloads while it manages Docker's cgroups.
  fix: Run `m3deploy restart`. To keep it from returning, give Docker the cgroupfs driver or pass devices through CDI.
  phrases:
    - "Failed to initialize NVML: Unknown Error"
    - NVMLError_Unknown

- code: device-access
  message: Docker or Podman cannot hand the devices to a container.
  fix: Install the vendor's container toolkit. For NVIDIA, run `nvidia-ctk runtime configure` and restart Docker, or for Podman run `nvidia-ctk cdi generate`. `m3deploy preflight` checks it.
  phrases:
    - unresolvable CDI devices
    - "m3deploy: the container was given "
    - could not select device driver
    - "unknown or invalid runtime name: "
    - unresolvable CDI devices
    - failed to discover GPU vendor from CDI
    - "nvidia-container-cli: initialization error"
    - error gathering device information while adding custom device

- code: no-devices
  message: The engine sees no accelerator.
  fix: Check that the driver is loaded, and that hardware.accelerator and engine.image are for the same vendor. `m3deploy preflight` checks both.
  phrases:
    - Failed to infer device type
    - No CUDA GPUs are available
    - No HIP GPUs are available
    - Found no NVIDIA driver on your system
    - no CUDA-capable device is detected
    - no ROCm-capable device is detected
    - "Error: No accelerator"
    - "ImportError: libcuda.so.1: cannot open"
    - "libascend_hal.so: cannot open"
    - NVMLError_DriverNotLoaded
    - "couldn't communicate with the NVIDIA driver"
    - dcmi module initialize failed
    - "NPU function error: aclInit"

- code: device-count
  message: The parallel sizes need more devices than the engine can see.
  fix: Make parallel.tensor x parallel.pipeline x parallel.data equal the replica's devices, and check hardware.devices_per_node.
  phrases:
    - is larger than the number of available GPUs
    - exceeds the total number of available
    - "local rank * is out of bounds"
    - invalid device ordinal
    - Duplicate GPU detected
    - Cannot provide a placement group
    - don't have enough GPUs available
    - The number of required GPUs exceeds
    - "Error: * Invalid device id"
    - "NPU function error * Invalid device ID"
    - "please set tensor_parallel_size * less than max local gpu count"

- code: device-fault
  message: A kernel faulted on the device, through a bug in the engine or failing hardware.
  fix: >-
    If it is always the same device, check `dmesg` and leave that node out. If not, try another engine.version, or
    enforce-eager under engine.args to see the real operation.
  rank: symptom
  phrases:
    - an illegal memory access was encountered
    - an illegal instruction was encountered
    - device-side assert triggered
    - unspecified launch failure
    - Memory access fault by GPU
    - CUBLAS_STATUS_EXECUTION_FAILED
    - aicore execution is abnormal
    - "Error: * EZ9999"

- code: shm
  message: The server ran out of shared memory in /dev/shm.
  fix: >-
    Containers that m3deploy starts share the node's /dev/shm, so free or enlarge that. Any other container needs
    --ipc=host or a --shm-size of several GB.
  phrases:
    - "Error while * shared memory segment"
    - "failed to extend /dev/shm"
    - "NCCL WARN * posix_fallocate failed"
    - "Insufficient space in /dev/shm"
    - "Insufficient space in * --shm-size"
    - "NCCL WARN * Call to open failed * /dev/shm"
    - "No space left on device * /dev/shm"
    - "/dev/shm * No space left on device"
    - "unable to * shared memory object"
    - "unable to write to file </torch_"
    - insufficient shared memory (shm)
    - Bus error (core dumped)
    - "Fatal Python error: Bus error"
    - signal 7 (Bus error
    - "killed by signal: Bus error"
    - "No space left on device: '/psm_"

- code: shm
  message: The server ran out of shared memory in /dev/shm.
  fix: Free or enlarge the node's /dev/shm. A container that m3deploy did not start needs --ipc=host.
  near: [multiprocessing/shared_memory.py, multiprocessing/synchronize.py]
  phrases: [No space left on device]

- code: memlock
  message: RDMA could not pin its buffers.
  fix: >-
    Check `ulimit -l` where the server runs: it must be unlimited (Docker: --ulimit memlock=-1). If it is, remove any
    NCCL_BUFFSIZE from engine.env.
  phrases:
    - "ibv_reg_mr * failed"
    - "ibv_create_cq failed * Cannot allocate memory"
    - "ibv_create_qp failed * Cannot allocate memory"
    - "Failed to register memory * Cannot allocate memory"
    - "ibv_reg_dmabuf_mr * Cannot allocate memory"

- code: memlock
  message: The locked-memory limit is too low for RDMA.
  fix: "Make `ulimit -l` unlimited where the server runs (Docker: --ulimit memlock=-1)."
  rank: hint
  phrases: ["RLIMIT_MEMLOCK is"]

- code: ram
  message: The node ran out of RAM, or the server was killed with SIGKILL as the kernel does then.
  fix: Confirm it with `dmesg`. Stop other work on the node, and lower any offload or CPU cache size under engine.args and engine.env.
  phrases:
    - "Out of memory: Killed process"
    - OOMKilled
    - killed by the OOM killer
    - Failed with result 'oom-kill'
    - due to the node running low on memory
    - "DefaultCPUAllocator: * allocate"
    - "std::bad_alloc"
    - "OSError: [Errno 12] Cannot allocate memory"
    - "unable to mmap * Cannot allocate memory"
    - "Available memory on node * is less than"
    - Not enough host memory available

- code: ram
  message: A process was killed with SIGKILL, most often by the kernel when the node is out of RAM.
  fix: Confirm it with `dmesg`. Stop other work on the node, and lower any offload or CPU cache size under engine.args and engine.env.
  rank: symptom
  phrases:
    - "exit code: -9"
    - exit code -9
    - "exitcode: -9"
    - exited with code 137
    - code=killed, status=9/KILL
    - ": line * Killed  "
    - "Signal 9 (SIGKILL) received"

- code: process-limits
  message: The server hit the limit on open files or threads.
  fix: Raise `ulimit -n` and `ulimit -u` for the server (Docker, default-ulimits in daemon.json), and upgrade a Docker older than 20.10.10.
  phrases:
    - Too many open files
    - can't start new thread
    - pthread_create failed

- code: disk-full
  message: A disk is full.
  fix: Free space (`m3deploy prune` removes unused weights and images, and with --rollback those kept only to roll back to), or move storage.weights or Docker's data root to a larger disk.
  phrases:
    - No space left on device
    - Disk quota exceeded
    - OutOfDiskError
    - "Error: * Not enough free disk space"

- code: disk-full
  message: A disk is nearly full.
  fix: Free space (`m3deploy prune` removes unused weights and images, and with --rollback those kept only to roll back to), or move storage.weights or Docker's data root to a larger disk.
  rank: hint
  phrases:
    - "is over * full * Object creation will fail"
    - Not enough free disk space to download the file

- code: file-permission
  message: The server may not read or write a file that it needs.
  fix: Give the server's user access to the path in the log. With SELinux enforcing, label it container_file_t.
  phrases:
    - "PermissionError: [Errno 13]"
    - "[Errno 30] Read-only file system"

- code: stale-mount
  message: A file on a network file system was replaced or removed while the server had it open, or the export has changed.
  fix: Mount the path in the log again on that node, then run `m3deploy restart`. A local disk for storage.weights avoids it.
  phrases:
    - Stale file handle

- code: broken-environment
  message: The engine's installation lacks a library or tool, or holds versions that do not belong together.
  fix: Use the engine's own image as engine.image, and remove mounts and library paths under engine.env that shadow its files.
  rank: symptom
  phrases:
    - "ModuleNotFoundError: No module named"
    - "ImportError: "
    - "OSError: * cannot open shared object file"
    - error while loading shared libraries
    - "Error: * undefined symbol"
    - "Model architectures * failed to be inspected"
    - Failed to find C compiler
    - Could not find nvcc
    - "Python.h: No such file or directory"
    - "operator torchvision::nms does not exist"
    - executable file not found in
    - InvalidVersion
    - "Error: * failed to load the NCCL library"
    - "Error: * is not installed but required"
    - "exec: * not found"
    - "vllm: command not found"
    - "sglang: command not found"
    - "python3: No module named"
    - "python: No module named"
    - Error while finding module specification

- code: library-version-mismatch
  message: The image holds two builds of a library, or of its parts, that do not belong together.
  fix: Set engine.image to another release of the engine's own image, and remove mounts and library paths under engine.env that shadow its files.
  phrases:
    - device library version does not match
    - "Error: * version * does not match flashinfer version"

- code: kernel-compile
  message: Compiling a kernel for this accelerator failed.
  fix: >-
    Use the engine's own image for this hardware as engine.image. Meanwhile enforce-eager under engine.args (SGLang:
    another attention-backend) avoids most compilation.
  rank: symptom
  phrases:
    - "PassManager::run failed"
    - BackendCompilerFailed
    - InductorError
    - "triton.compiler.errors.CompilationError"
    - PTXASError
    - Ninja build failed
    - "out of resource: shared memory"

- code: image-pull
  message: Docker could not get the image.
  fix: Check engine.image, and `docker login` on the node if the registry is private. `m3deploy lock` checks the name from here.
  phrases:
    - pull access denied
    - manifest unknown
    - "toomanyrequests: "
    - failed to register layer
    - ImagePullBackOff
