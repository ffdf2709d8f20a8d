"""A real Kubernetes cluster on lab hosts: each is a node, and the first holds the control plane too.

Real: the API server, the controllers, the scheduler, CoreDNS, kubelets, kube-proxy, containerd and runc.
A node's devices are a number in its status, and a claim binds a folder that all hosts share. The bridge
plugin enforces no NetworkPolicy, and a host's cgroups have no controllers, so no limit is enforced either.
"""

import json
import subprocess
import tarfile

from tests.lab import images, rootfs
from tests.lab.cache import built, on_host
from tests.lab.host import checked, wait_until

PACKAGES = [
    *(f"kubernetes-{part}=1.34.3" for part in ("server", "node", "client")),
    "etcd=3.4.16",
    "cni-plugins=1.3.0",
    "coredns=1.8.4",
]
KUBECONFIG = "/root/.kube/config"
# The API server makes it.
CERTIFICATE = "/mnt/shared/.api-server/apiserver.crt"
PODS = "10.244.0.0/16"
SERVICES = "10.96.0.0/24"
START_SECONDS = 400
# The kubelet ends unless it reads or can set these. The kernel is the machine's, so it is shown files.
EXPECTED_SYSCTLS = """vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1
    kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000"""


def programs():
    """The folder of Kubernetes' programs, as hosts see it."""

    def install(folder):
        create = ["micromamba", "create", "-qy", "--override-channels", "-c", "conda-forge"]
        place = ["-p", folder / "env", "--relocate-prefix", on_host(folder / "env")]
        subprocess.run([*create, *place, *PACKAGES], check=True)

    return on_host(built("kubernetes", PACKAGES, install) / "env")


def sandbox_image():
    """What holds a pod's namespaces. Kubernetes' own pause image is on a registry that the lab lacks."""
    files = {"pause": "#!/bin/sh\ntrap exit TERM\nwhile :; do sleep 3600 & wait; done\n"}

    def build(folder):
        with tarfile.open(folder / "layer.tar", "w") as layer:
            images.add_files(layer, files)

    layer = built("sandbox-layer", files, build) / "layer.tar"
    return images.make_image("lab/sandbox:1", [images.system_layer(), layer], entrypoint=["/pause"])


def flags(**values):
    return [f"--{name.replace('_', '-')}={value}" for name, value in values.items()]


class Cluster:
    def __init__(self, lab, nodes=2):
        self.lab, self.programs = lab, programs()
        self.nodes = lab.add_hosts(nodes, docker=False)
        self.control = self.nodes[0]
        self._volumes = 0
        sandbox = lab.registry.push(sandbox_image())
        for node in self.nodes:
            node.write(KUBECONFIG, json.dumps(self._kubeconfig()))
            self._connect_pods(node)
            self._start_containerd(node, sandbox)
        self._start_control_plane()
        for node in self.nodes:
            self._start_node(node)
        self._wait(lambda: self.kubectl("get", "nodes").count(" Ready ") == nodes, "the nodes")
        self._wait(lambda: self.get("serviceaccounts"), "the default account")
        # So that the operator reaches the Services.
        checked(lab.run(["ip", "route", "add", SERVICES, "via", self.control.address]))

    def set_capacity(self, devices):
        """What a device plugin would announce on each node."""
        status = json.dumps({"status": {"capacity": devices, "allocatable": devices}})
        for node in self.nodes:
            self.kubectl("patch", "node", node, "--subresource=status", "--patch", status)

    def kubectl(self, *arguments, **options):
        return self.control.out([f"{self.programs}/bin/kubectl", *arguments], **options)

    def get(self, *what):
        return json.loads(self.kubectl("get", *what, "--output=json"))["items"]

    def create(self, kind, name, namespace=None, **body):
        document = {"apiVersion": "v1", "kind": kind, "metadata": {"name": name, "namespace": namespace}}
        self.kubectl("apply", "--filename=-", input=json.dumps(document | body))

    def add_volume(self, mode="ReadWriteMany"):
        """What a storage class would provide for one claim."""
        self._volumes += 1
        name = f"volume-{self._volumes}"
        folder = {"path": f"/mnt/shared/{name}", "type": "DirectoryOrCreate"}
        spec = {"accessModes": [mode], "capacity": {"storage": "100Gi"}, "hostPath": folder}
        self.create("PersistentVolume", name, spec=spec)

    def report(self, namespace):
        """For a failed test's output."""
        logs = (
            "logs",
            "--selector=app.kubernetes.io/name",
            "--all-containers",
            "--prefix",
            "--ignore-errors",
        )
        asked = [("get", "pods,jobs,pvc", "--output=wide"), ("events",), logs]
        return "\n".join(self.kubectl(f"--namespace={namespace}", *it, check=False)[-5000:] for it in asked)

    def _wait(self, condition, what):
        try:
            wait_until(condition, what, START_SECONDS, interval=1)
        except TimeoutError as error:
            raise TimeoutError(f"{error}\n{self.control.logs()}") from None

    def _daemon(self, host, program, *arguments):
        script = 'PATH=$PATH:$0/bin; "$@" >>"/var/log/$1.log" 2>&1 &'
        host.run(["sh", "-c", script, self.programs, program, *arguments])

    def _kubeconfig(self):
        cluster = {"server": f"https://{self.control.address}:6443", "certificate-authority": CERTIFICATE}
        return {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "lab",
            "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": "admin"}}],
            "clusters": [{"name": "lab", "cluster": cluster}],
            "users": [{"name": "admin", "user": {"token": "admin-token"}}],
        }

    def _start_control_plane(self):
        host, key = self.control, "/etc/kubernetes/accounts.key"
        host.write(key, (rootfs.credentials() / "tls.key").read_text())
        host.write("/etc/kubernetes/tokens", "admin-token,admin,1,system:masters\n")
        self._daemon(host, "etcd", "--data-dir=/run/etcd")
        server = flags(
            etcd_servers="http://127.0.0.1:2379",
            advertise_address=host.address,
            cert_dir=CERTIFICATE.rpartition("/")[0],
            token_auth_file="/etc/kubernetes/tokens",
            service_account_issuer="https://lab",
            service_account_key_file=key,
            service_account_signing_key_file=key,
            service_cluster_ip_range=SERVICES,
            kubelet_preferred_address_types="InternalIP",
        )
        self._daemon(host, "kube-apiserver", *server)
        self._wait(lambda: self.kubectl("get", "--raw=/readyz", check=False) == "ok", "the API server")
        for program in ("kube-controller-manager", "kube-scheduler"):
            self._daemon(host, program, *flags(kubeconfig=KUBECONFIG, leader_elect="false", secure_port=0))
        zone = f"kubernetes cluster.local {{\nkubeconfig {KUBECONFIG} lab\n}}"
        host.write("/etc/Corefile", f". {{\n{zone}\n}}\n")
        self._daemon(host, "coredns", "-conf=/etc/Corefile")

    def _connect_pods(self, node):
        """A subnet for each node's pods. They reach the hub from their node's address."""

        def subnet(host):
            return PODS.replace("0.0/16", f"{host.number}.0/24")

        ipam = {"type": "host-local", "subnet": subnet(node)}
        plugin = {"type": "bridge", "ipam": ipam, "isDefaultGateway": True, "hairpinMode": True}
        network = {"name": "lab", "cniVersion": "0.4.0", "plugins": [plugin]}
        node.write("/etc/cni/net.d/lab.conflist", json.dumps(network))
        node.run("echo 1 >/proc/sys/net/ipv4/ip_forward")
        node.run(f"iptables -t nat -A POSTROUTING -s {PODS} ! -d {PODS} -j MASQUERADE")
        for other in set(self.nodes) - {node}:
            node.run(["ip", "route", "add", subnet(other), "via", other.address])

    def _start_containerd(self, node, sandbox):
        cri = {
            "sandbox_image": sandbox,
            "cni.bin_dir": f"{self.programs}/lib/cni",
            "registry.config_path": "/etc/docker/certs.d",
            **dict.fromkeys(["disable_cgroup", "disable_apparmor", "restrict_oom_score_adj"], True),
        }
        # A host's root is an overlay, on which no other can be made.
        lines = ["version = 2", 'root = "/srv/containerd"', '[plugins."io.containerd.grpc.v1.cri"]']
        lines += [f"{key} = {json.dumps(value)}" for key, value in cri.items()]
        node.write("/etc/containerd/config.toml", "\n".join(lines))
        self._daemon(node, "containerd")

    def _start_node(self, node):
        for path, value in (pair.split("=") for pair in EXPECTED_SYSCTLS.split()):
            node.write(f"/run/sysctl/{path}", f"{value}\n")
            node.run(["mount", "--bind", f"/run/sysctl/{path}", f"/proc/sys/{path}"])
        node.run("ln -s null /dev/kmsg")
        settings = {
            "apiVersion": "kubelet.config.k8s.io/v1beta1",
            "kind": "KubeletConfiguration",
            "clusterDomain": "cluster.local",
            "clusterDNS": [self.control.address],
            "authentication": {"webhook": {"enabled": False}, "anonymous": {"enabled": True}},
            "authorization": {"mode": "AlwaysAllow"},
            # The memory, the swap and the disk are the machine's, and not this kubelet's to manage.
            "cgroupsPerQOS": False,
            "enforceNodeAllocatable": [],
            "failSwapOn": False,
            "oomScoreAdj": 0,
            "localStorageCapacityIsolation": False,
            "imageGCHighThresholdPercent": 100,
            "evictionHard": {"imagefs.available": "0%", "nodefs.available": "0%"},
        }
        node.write("/etc/kubernetes/kubelet.json", json.dumps(settings))
        kubelet = flags(config="/etc/kubernetes/kubelet.json", root_dir="/srv/kubelet", node_ip=node.address)
        self._daemon(node, "kubelet", f"--kubeconfig={KUBECONFIG}", *kubelet)
        # With a zero, kube-proxy leaves that setting of the kernel alone.
        untouched = ["max_per_core", "tcp_timeout_established", "tcp_timeout_close_wait"]
        proxy = flags(cluster_cidr=PODS, oom_score_adj=0, **{f"conntrack_{name}": 0 for name in untouched})
        self._daemon(node, "kube-proxy", f"--kubeconfig={KUBECONFIG}", *proxy)
