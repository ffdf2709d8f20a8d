check-unknown: A preflight check could not tell, so it is neither passed nor failed.
container-loses-gpu: A container has lost, or can lose, its GPUs when systemd reloads.
cpu-architecture: The node's CPU does not suit the image or the accelerator.
device-access: The container or the account cannot be given the devices.
device-count: The node shows fewer devices than the profile counts on.
device-memory: A device has less memory than the profile counts on.
device-model: A device is not the accelerator that the profile names.
device-numbers: The vendor's tool and the engine number a server's devices differently.
device-unhealthy: The vendor's tool reports a device as faulty or lost.
disk-full: A file system has too little room for what is still to be fetched.
docker-denied: The account may not use Docker.
docker-down: Docker's daemon does not answer.
docker-missing: The node has no Docker.
docker-too-old: Docker is too old for the profile, or so old that the engine has to run without seccomp.
docker-unsupported: Docker is set up in a way that cannot run a server, such as userns-remap or the snap.
driver-broken: The vendor's tool runs, but cannot list the devices.
driver-mismatch: The driver does not suit the engine's build, or its own parts differ in version.
driver-missing: The vendor's tool is not installed.
ecc: A device has uncorrectable memory errors.
fabric-manager: The NVSwitch fabric has not been set up.
firewall: One node of a replica cannot connect to another.
folder-unwritable: The account cannot write to a folder that a download needs.
gpu-busy: Something else holds a device's memory.
imex: A replica across the nodes of an NVLink rack lacks its IMEX channel or daemon.
inventory: The Ansible inventory, its group or one of its hosts cannot be used.
memlock: The engine's limit on locked memory is too low for RDMA.
mig: A GPU is split into MIG slices.
mount-missing: A path that the container is to mount is not on the node.
network-interface: An address, interface or host name does not lead to the node from its peers.
network-topology: The accelerators' own network does not join every device to every other.
no-wait-at-boot: After a reboot, nothing would start a container whose devices or mounts come late.
node-mismatch: The nodes of one replica differ in driver, software or hardware.
npu-network: An Ascend chip's network port has no address, no link or poor health.
pcie-only: Tensor parallelism would run between devices that only PCIe joins.
podman-down: "`podman info` fails for this account."
podman-found: The profile asks for Docker, and the node has Podman in its place.
podman-missing: The node has no Podman.
podman-too-old: Podman is older than the oldest that is supported.
podman-unsupported: The account cannot run a server under rootless Podman, as it lacks `loginctl enable-linger` or a range in /etc/subuid.
port-in-use: A port that a server needs is taken.
proxy: A proxy variable would catch requests to the node itself.
public-network: Prompts, keys or weights would travel unencrypted to or from a public address.
ram: The node has too little memory.
rdma-link: RDMA ports are absent or down.
ssh-config: ssh refuses its settings, or they give `trust` no place to pin a key.
ssh-key-install: "`trust --install-key` could not put the key on a node."
ssh-no-key: There is no SSH key for `trust --install-key` to install.
tool-timeout: A vendor's tool hung, and was cut off.
