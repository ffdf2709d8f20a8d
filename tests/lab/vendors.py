"""Stand-ins for the vendors' tools and device files. All of their output is SYNTHETIC.

It follows the layout of real captures, and for amd-smi's JSON that of the tool's source.

    install(host, "h200")                                       # a sound, idle node
    install(host, "h200", driver="530.30.02", each={3: {"mig": True}})
"""

import json
import shlex
from dataclasses import dataclass, field, replace

ASCEND_DRIVER = "/usr/local/Ascend/driver"


@dataclass(frozen=True)
class Device:
    name: str
    memory_mib: int
    architecture: str = ""
    used_mib: int = 0
    ecc: int = 0
    health: str = "OK"
    mig: bool = False
    fabric: str = "Completed, Success"
    # Pid, name and MiB.
    processes: list = field(default_factory=list)
    link: str = "UP"
    net_health: str = "Success"
    index: int = 0
    # AMD's driver numbers its nodes, and the engine counts in that order. 0 follows the tool's order.
    node_id: int = 0


PARTS = {
    "h100": ("nvidia", 8, Device("NVIDIA H100 80GB HBM3", 81559, "9.0")),
    "h200": ("nvidia", 8, Device("NVIDIA H200", 143771, "9.0")),
    "b200": ("nvidia", 8, Device("NVIDIA B200", 183359, "10.0")),
    "b300": ("nvidia", 8, Device("NVIDIA B300 SXM6 AC", 275040, "10.3")),
    "gb200": ("nvidia", 4, Device("NVIDIA GB200", 189471, "10.0")),
    "mi300x": ("amd", 8, Device("AMD Instinct MI300X", 196592, "gfx942", 283)),
    "mi355x": ("amd", 8, Device("AMD Instinct MI355 OAM", 294896, "gfx950", 283)),
    "ascend-910b": ("ascend", 8, Device("910B3", 65536, used_mib=3380)),
    "mlu370": ("cambricon", 8, Device("MLU370-X8", 23374)),
    "mlu590": ("cambricon", 8, Device("MLU590-M9D", 81920)),
}
DRIVERS = {"nvidia": "590.48.01", "amd": "6.16.13", "ascend": "26.0.rc1", "cambricon": "5.10.31"}


def script(answers):
    """A tool that prints the first answer whose shell pattern matches its arguments."""
    cases = [f"  {pattern}) printf %s {shlex.quote(text)} ;;\n" for pattern, text in answers.items()]
    return f'#!/bin/sh\ncase "$*" in\n{"".join(cases)}  *) echo "unknown option" >&2; exit 2 ;;\nesac\n'


def failing(text, status=1):
    return f"#!/bin/sh\nprintf %s {shlex.quote(text)}\nexit {status}\n"


HANGING = "#!/bin/sh\nexec sleep 600\n"


def tools(accelerator, *, count=None, driver=None, pcie=False, each=None, number=1, direct=False, **every):
    """Each tool's script. `every` changes all devices, and `each` single ones, by index.

    `number` sets a node's chip addresses apart; `direct` cables each chip to its counterpart only.
    """
    vendor, usual, part = PARTS[accelerator]
    devices = [
        replace(part, index=index, **{**every, **(each or {}).get(index, {})})
        for index in range(usual if count is None else count)
    ]
    driver = driver or DRIVERS[vendor]
    if vendor == "nvidia":
        return {"nvidia-smi": nvidia_smi(devices, driver, pcie), "ibstat": ibstat()}
    if vendor == "amd":
        return {"amd-smi": amd_smi(devices, driver, pcie), "ibstat": ibstat()}
    if vendor == "ascend":
        return {"npu-smi": npu_smi(devices, driver), "hccn_tool": hccn_tool(devices, number, direct)}
    return {"cnmon": cnmon(devices, driver), "ibstat": ibstat()}


def install(host, accelerator, **faults):
    """Give a lab host the tools, device files and driver files. Call it again to change them."""
    vendor, count, _ = PARTS[accelerator]
    scripts = tools(accelerator, number=host.number, **faults)
    if vendor == "ascend":
        host.write(f"{ASCEND_DRIVER}/tools/hccn_tool", scripts.pop("hccn_tool"), mode=0o755)
        host.write(f"{ASCEND_DRIVER}/version.info", f"Version={faults.get('driver', DRIVERS[vendor])}\n")
        host.run(f"mkdir -p /usr/local/dcmi {ASCEND_DRIVER}/lib64 && touch /etc/ascend_install.info")
    for name, text in scripts.items():
        host.tool(name, text)
    files = {
        "nvidia": ["nvidiactl", "nvidia-uvm", *(f"nvidia{index}" for index in range(count))],
        "amd": ["kfd", *(f"dri/renderD{128 + index}" for index in range(count))],
        "ascend": [
            "davinci_manager",
            "devmm_svm",
            "hisi_hdc",
            *(f"davinci{index}" for index in range(count)),
        ],
        "cambricon": ["cambricon_ctl", *(f"cambricon_dev{index}" for index in range(count))],
    }[vendor]
    if not host.exists(f"/dev/{files[0]}"):
        host.device(*(f"/dev/{name}" for name in files))
    if vendor == "nvidia" and host.docker and not host.exists("/usr/local/bin/nvidia-container-runtime-hook"):
        host.install_nvidia_hook()


def hold_memory(host, accelerator):
    """Make every device look nearly full, held by no process, until `install` is called again."""
    install(host, accelerator, used_mib=PARTS[accelerator][2].memory_mib - 2048)


def matrix(label, count, link):
    names = [f"{label}{index}" for index in range(count)]
    rows = [[name, *(" X " if other == name else link for other in names), "0-51"] for name in names]
    return "".join("\t".join(row) + "\n" for row in [["", *names, "CPU Affinity"], *rows])


def nvidia_smi(devices, driver, pcie):
    def bus(gpu):
        return f"00000000:{0x18 + gpu.index:02X}:00.0"

    header = (
        "index, name, pci.bus_id, driver_version, compute_cap, memory.total [MiB], memory.used [MiB], "
        "mig.mode.current, ecc.errors.uncorrected.volatile.total, remapped_rows.pending, "
        "remapped_rows.failure, fabric.state, fabric.status\n"
    )
    gpus = [
        f"{gpu.index}, {gpu.name}, {bus(gpu)}, {driver}, {gpu.architecture}, {gpu.memory_mib} MiB, "
        f"{gpu.used_mib} MiB, {'Enabled' if gpu.mig else 'Disabled'}, {gpu.ecc}, No, No, {gpu.fabric}\n"
        for gpu in devices
    ]
    held = [f"{bus(gpu)}, {pid}, {name}, {mib} MiB\n" for gpu in devices for pid, name, mib in gpu.processes]
    listing = [
        f"GPU {gpu.index}: {gpu.name} (UUID: GPU-0)\n"
        + 2 * gpu.mig * "  MIG 3g.71gb  Device  0: (UUID: MIG-0)\n"
        for gpu in devices
    ]
    return script(
        {
            "--query-gpu=*": header + "".join(gpus),
            "--query-compute-apps=*": "gpu_bus_id, pid, process_name, used_gpu_memory [MiB]\n"
            + "".join(held),
            "'topo -m'": matrix("GPU", len(devices), "SYS" if pcie else "NV18"),
            "-L": "".join(listing),
        }
    )


def amd_smi(devices, driver, pcie):
    def each(entry):
        return json.dumps({"gpu_data": [{"gpu": gpu.index, **entry(gpu)} for gpu in devices]}, indent=4)

    def static(gpu):
        return {
            "asic": {"market_name": gpu.name, "target_graphics_version": gpu.architecture},
            "driver": {"name": "amdgpu", "version": driver},
            "vram": {"type": "HBM", "size": {"value": gpu.memory_mib, "unit": "MB"}},
        }

    def memory(gpu):
        sizes = {"total_vram": gpu.memory_mib, "used_vram": gpu.used_mib}
        return {"mem_usage": {key: {"value": mib, "unit": "MB"} for key, mib in sizes.items()}}

    def processes(gpu):
        found = [
            {"name": name, "pid": pid, "memory_usage": {"vram_mem": {"value": mib << 20, "unit": "B"}}}
            for pid, name, mib in gpu.processes
        ]
        return {
            "process_list": [{"process_info": info} for info in found or ["No running processes detected"]]
        }

    def links(gpu):
        kind = "PCIE" if pcie else "XGMI"
        return {"links": [{"gpu": to.index, "link_type": "SELF" if to is gpu else kind} for to in devices]}

    return script(
        {
            "static*": each(static),
            "list*": each(lambda gpu: {"node_id": gpu.node_id or gpu.index + 2}),
            "*--mem-usage*": each(memory),
            "*--ecc*": each(lambda gpu: {"ecc": {"total_uncorrectable_count": gpu.ecc}}),
            "process*": each(processes),
            "topology*": each(links),
        }
    )


def npu_smi(devices, driver):
    rule = (
        "+===========================+===============+====================================================+\n"
    )
    table = (
        f"| npu-smi {driver:<24} Version: {driver:<52} |\n"
        "| NPU   Name                | Health        | Power(W)    Temp(C)           Hugepages-Usage(page)|\n"
        "| Chip                      | Bus-Id        | AICore(%)   Memory-Usage(MB)  HBM-Usage(MB)        |\n"
    ) + rule
    for chip in devices:
        table += f"| {chip.index:<5} {chip.name:<19} | {chip.health:<13} | 92.0{'40':>10}{'0 / 0':>24} |\n"
        usage = f"{chip.used_mib:<5}/ {chip.memory_mib}"
        table += f"| {'0':<25} | 0000:C{chip.index}:00.0  | 0{'0    / 0':>19}{usage:>22}{'':9}|\n" + rule
    table += (
        "| NPU     Chip              | Process id    | Process name             | Process memory(MB)      |\n"
    )
    for chip in devices:
        rows = [f"| {chip.index:<7} {0:<17} | {p:<13} | {n:<24} | {m:<23} |\n" for p, n, m in chip.processes]
        table += rule + ("".join(rows) or f"| No running processes found in NPU {chip.index:<60} |\n")
    return script({"info": table + rule, "'info -t topo'": matrix("NPU", len(devices), "HCCS")})


def hccn_tool(devices, number, direct):
    answered = "3 packets transmitted, 3 received, 0.00% packet loss\n"
    lost = "3 packets transmitted, 0 received, 100.00% packet loss\n"
    answers = {}
    for chip in devices:
        answers |= {
            f"'-i {chip.index} -ip -g'": f"ipaddr:198.18.{number}.{10 + chip.index}\nnetmask:255.255.0.0\n",
            f"'-i {chip.index} -link -g'": f"link status: {chip.link}\n",
            f"'-i {chip.index} -net_health -g'": f"net health status: {chip.net_health}\n",
            f"'-i {chip.index} -ping -g address '*.{10 + chip.index}": answered,
        }
    return script(answers | {"*-ping*": lost if direct else answered})


def cnmon(devices, driver):
    rule = "+-------------------------------+----------------------+-----------------------+\n"
    table = f"| CNMON v{driver:<50} Driver v{driver:<10} |\n" + rule
    for card in devices:
        table += f"| {card.index:<5} /   {card.name:<12} v1.5.0 | 0000:4F:00.0 | 0%{card.ecc:>19} |\n"
        usage = f"{card.used_mib:>5} MiB/ {card.memory_mib} MiB"
        table += f"|  0%   35C        105 W/ 550 W | {usage} | FULL          Default |\n" + rule
    table += "\n| Processes: |\n|  Card  MI  PID     Command Line      MLU Memory Usage |\n"
    held = [f"|  {c.index:<5} /   {p:<7} {n:<45} {m:>7} MiB |\n" for c in devices for p, n, m in c.processes]
    return script({"''": table + ("".join(held) or "|  No running processes found |\n")})


def ibstat(count=8, down=()):
    def adapter(index):
        state, physical = ("Down", "Polling") if index in down else ("Active", "LinkUp")
        port = (
            f"\t\tState: {state}\n\t\tPhysical state: {physical}\n\t\tRate: 400\n\t\tLink layer: InfiniBand\n"
        )
        return f"CA 'mlx5_{index}'\n\tNumber of ports: 1\n\tPort 1:\n{port}"

    return script({"''": "".join(map(adapter, range(count)))})
