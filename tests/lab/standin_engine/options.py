"""The few flags that the stand-in acts on, in both engines' spellings."""

import argparse
import json
import os
from pathlib import Path


def parse(engine, argv):
    parser = argparse.ArgumentParser(prog=engine, allow_abbrev=False)
    parser.add_argument("--model", "--model-path")
    parser.add_argument("--served-model-name", nargs="+")
    parser.add_argument("--host", default="0.0.0.0" if engine == "vllm" else "127.0.0.1")
    parser.add_argument("--port", type=int, default=8000 if engine == "vllm" else 30000)
    parser.add_argument("--api-key", default=os.environ.get("VLLM_API_KEY") if engine == "vllm" else None)
    parser.add_argument("--config")
    parser.add_argument("--enable-metrics", action="store_true", default=engine == "vllm")
    parser.add_argument("--shutdown-timeout", type=float, default=0 if engine == "vllm" else 3600)
    parser.add_argument("--max-model-len", "--context-length", default="1024")
    parser.add_argument("--runner")
    parser.add_argument("--is-embedding", action="store_const", dest="runner", const="pooling")
    parser.add_argument("--lora-modules", "--lora-paths", nargs="*", default=[])
    parser.add_argument("--headless", action="store_true")
    parser.add_argument("--nnodes", type=int, default=1)
    parser.add_argument("--node-rank", type=int, default=0)
    parser.add_argument("--master-addr")
    parser.add_argument("--master-port", type=int, default=29501)
    parser.add_argument("--dist-init-addr")
    parser.add_argument("--data-parallel-size", type=int, default=1)
    parser.add_argument("--data-parallel-size-local", type=int)
    parser.add_argument("--data-parallel-address")
    parser.add_argument("--data-parallel-rpc-port", type=int, default=29550)
    parser.add_argument("--kv-transfer-config", type=json.loads, default={})
    parser.add_argument("--disaggregation-mode")
    parser.add_argument("--disaggregation-bootstrap-port", type=int)
    if argv[:1] == ["serve"]:
        argv = argv[1:]
    if argv and not argv[0].startswith("-"):
        argv = ["--model", *argv]
    options = parser.parse_known_args(argv)[0]
    if options.config:
        import yaml

        options.api_key = yaml.safe_load(Path(options.config).read_text()).get("api-key", options.api_key)
    options.engine = engine
    options.adapters = dict(word.split("=", 1) for word in options.lora_modules)
    options.served_model_name, *options.aliases = options.served_model_name or [options.model]
    roles = {"kv_producer": "prefill", "kv_consumer": "decode"}
    options.role = options.disaggregation_mode or roles.get(options.kv_transfer_config.get("kv_role"))
    options.is_head = not options.headless and options.node_rank == 0
    return options


def rendezvous(options):
    """Where the nodes of one replica meet, and how many they are."""
    if options.dist_init_addr:
        host, _, port = options.dist_init_addr.rpartition(":")
        return (host.strip("[]"), int(port)), options.nnodes
    if options.nnodes > 1:
        return (options.master_addr, options.master_port), options.nnodes
    nodes = options.data_parallel_size // (options.data_parallel_size_local or options.data_parallel_size)
    return (options.data_parallel_address, options.data_parallel_rpc_port), nodes
