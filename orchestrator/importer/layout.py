"""Parallel sizes, and what one rank's command tells of the nodes."""

import ipaddress

from orchestrator.importer.draft import ProfileDraft, as_text
from orchestrator.importer.shell.values import has_gap, shown
from orchestrator.profile.hosts import MAX_NODES

# m3deploy gives every rank its own.
_RANK_FLAGS = ("node-rank", "headless", "master-port", "data-parallel-rpc-port", "data-parallel-start-rank")
_ADDRESS_FLAGS = ("master-addr", "data-parallel-address", "dist-init-addr")


def take_layout(draft: ProfileDraft) -> None:
    tensor, pipeline, data, expert = (
        _vllm_sizes(draft) if draft.table.engine == "vllm" else _sglang_sizes(draft)
    )
    draft.put("parallel.tensor", _unknown_tensor(draft) or tensor)
    draft.put("parallel.pipeline", pipeline if pipeline > 1 else None)
    draft.put("parallel.data", data if data > 1 else None)
    draft.put("parallel.expert", expert or None)
    _take_nodes(draft, tensor * pipeline * data, data)


def _take_nodes(draft: ProfileDraft, devices: int, data: int) -> None:
    """Work out how many nodes the replica spans, and take the flags that say so."""
    stated = draft.take_count("nnodes")
    nodes = stated or max(1, data // (draft.take_count("data-parallel-size-local") or data))
    nodes = _take_replicas(draft, nodes, devices)
    usual = draft.accelerator.devices_per_node if draft.accelerator else None
    is_even = devices % nodes == 0 and nodes <= MAX_NODES
    if is_even and devices // nodes != usual and (nodes > 1 or _has_many_cpu_ranks(draft, devices, usual)):
        draft.put("hardware.devices_per_node", devices // nodes)
    if nodes > 1 or devices > draft.settings.get("hardware.devices_per_node", usual or devices):
        _take_backend(draft, nodes_stated=bool(stated))
    line = draft.server.line
    heads = [as_text(draft.take(flag)) for flag in _ADDRESS_FLAGS]
    for flag in (*_RANK_FLAGS, "data-parallel-size-local"):
        draft.take(flag)
    if nodes > 1:
        head = next(filter(None, map(_fabric_address, heads)), None)
        if head and is_even:
            others = "node-2" if nodes == 2 else f"node-[2:{nodes}]"
            draft.put("nodes", [{"host": "node-1", "fabric_address": head}, others])
        message = f"this is one rank of {nodes}; m3deploy starts them all, with their ranks and ports"
        draft.report.replaced(line, message, "List the real hosts in `nodes`. The first by name is the head.")


def _take_replicas(draft: ProfileDraft, nodes: int, devices: int) -> int:
    """Reconcile the file's replicas and nodes with the command's, and return the nodes of one replica."""
    launch, line = draft.launch, draft.server.line
    replicas = launch.replicas
    if nodes == 1 and devices > (launch.devices or 0) and devices % launch.nodes == 0:
        nodes = launch.nodes
    elif launch.nodes == 1 and replicas % nodes == 0:
        # As in a StatefulSet, each copy is one rank.
        replicas //= nodes
    draft.put("replicas", replicas if replicas > 1 else None)
    if not replicas:
        draft.report.assumed(line, "the file runs no replica, and the profile runs one", "Set `replicas`.")
    held = max(nodes, launch.nodes)
    if held != nodes or (launch.devices and launch.devices * held != devices):
        has = f"{held} x {launch.devices} devices" if launch.devices else f"{held} nodes"
        message = f"the file gives the server {has}, but its parallel sizes multiply to {devices}"
        draft.report.assumed(line, message, "Check `parallel` and `replicas`.")
    return nodes


def _unknown_tensor(draft: ProfileDraft) -> str | None:
    """Keep an unknown tensor size as written: left out, it would mean one device, and might pass."""
    flag = "tensor-parallel-size" if draft.table.engine == "vllm" else "tp-size"
    if not has_gap(text := draft.text(flag)):
        return None
    draft.unresolved(f"--{flag}", text, draft.drop(flag), "stays as it was written")
    return shown(text)


def _has_many_cpu_ranks(draft: ProfileDraft, devices: int, usual: int | None) -> bool:
    """Whether a CPU replica has more ranks than a CPU node usually counts as devices."""
    return draft.settings.get("hardware.accelerator") == "cpu" and devices > (usual or 1)


def _take_backend(draft: ProfileDraft, nodes_stated: bool) -> None:
    if nodes_stated:
        draft.take_if("distributed-executor-backend", "mp")
    for flag in ("distributed-executor-backend", "data-parallel-backend"):
        line = draft.line(flag)
        if draft.take_if(flag, "ray"):
            message = "across nodes, m3deploy uses vLLM's own runtime in place of Ray"
            draft.report.replaced(line, message, "List the hosts in `nodes`.")


def _fabric_address(text: str) -> str | None:
    for candidate in (text, text.rpartition(":")[0].strip("[]")):
        try:
            address = ipaddress.ip_address(candidate)
        except ValueError:
            continue
        return None if address.is_loopback or address.is_unspecified else str(address)
    return None


def _vllm_sizes(draft: ProfileDraft) -> tuple[int, int, int, bool]:
    tensor, pipeline, data = (
        draft.take_count(f"{kind}-parallel-size") or 1 for kind in ("tensor", "pipeline", "data")
    )
    return tensor, pipeline, data, draft.take("enable-expert-parallel") is True


def _sglang_sizes(draft: ProfileDraft) -> tuple[int, int, int, bool]:
    whole, pipeline, copies = (draft.take_count(f"{kind}-size") or 1 for kind in ("tp", "pp", "dp"))
    groups = draft.take_count("attn-dp-size") or 1
    if draft.take("enable-dp-attention") is True and groups == 1:
        groups, copies = copies, 1
    if groups > 1 and whole % groups == 0:
        message = (
            f"SGLang's TP of {whole} holds {groups} attention groups, so parallel.tensor is {whole // groups}"
        )
        draft.report.replaced(
            draft.server.line, message, "The rendered command has the same sizes as before."
        )
        if not draft.take_if("ep-size", whole) and "ep-size" not in draft.options:
            draft.put("engine.args.ep-size", 1)
        return whole // groups, pipeline, groups, True
    if groups > 1:
        message = f"data-parallel attention is left out: {groups} does not divide the TP of {whole}"
        draft.report.left_out(draft.server.line, message, "Set parallel.data and parallel.expert.")
    draft.take_if("ep-size", 1)
    expert = copies == 1 and draft.text("ep-size").isdigit()
    if expert:
        draft.take_if("ep-size", whole)
    return whole, pipeline, copies, expert
