# Rendered by m3deploy. `m3deploy stage` puts the weights and secrets in place; then copy the bundle
# to the node and run `docker compose up -d` in this folder. Use this or `m3deploy apply`, not both.
# yamllint disable rule:line-length
name: "m3deploy-m3-nvfp4-b200"
services:
  engine-0:
    image: "vllm/vllm-openai:v0.27.1@sha256:0a51ea5b4ae2dc5d81890e5173f54203d2a3ae0cfffe51b8fd2afd4391bfd967"
    entrypoint: ["/bin/sh", "/var/lib/m3deploy/deployments/m3-nvfp4-b200/servers/engine-0/launch.sh"]
    network_mode: host
    ipc: host
    restart: unless-stopped
    stop_grace_period: 30s
    logging: {driver: json-file, options: {"max-size": "100m", "max-file": "3"}}
    environment:
      M3_STATE: "/var/lib/m3deploy"
    configs:
      - {source: engine-0-launch.sh, target: "/var/lib/m3deploy/deployments/m3-nvfp4-b200/servers/engine-0/launch.sh"}
      - {source: engine-0-file-0, target: "/var/lib/m3deploy/deployments/m3-nvfp4-b200/servers/engine-0/vllm_access.py"}
    volumes:
      - type: bind
        source: "${M3_STATE:-/var/lib/m3deploy}/weights/nvidia--MiniMax-M3-NVFP4/901464083161bf8612a29ff7ad29914cd4ab4a85"
        target: "/var/lib/m3deploy/weights/nvidia--MiniMax-M3-NVFP4/901464083161bf8612a29ff7ad29914cd4ab4a85"
        read_only: true
        bind: {create_host_path: false}
      - type: bind
        source: "${M3_STATE:-/var/lib/m3deploy}/deployments/m3-nvfp4-b200/cache"
        target: "/root/.cache"
        read_only: false
        bind: {create_host_path: true}
    deploy:
      resources:
        reservations:
          devices:
            - {driver: nvidia, device_ids: ["0", "1", "2", "3", "4", "5", "6", "7"], capabilities: [gpu]}
    devices: []
      # Add /dev/nvidiactl where the node has it.
      # Add /dev/nvidia-uvm where the node has it.
      # Add /dev/nvidia-uvm-tools where the node has it.
      # Add /dev/nvidia0 where the node has it.
      # Add /dev/nvidia1 where the node has it.
      # Add /dev/nvidia2 where the node has it.
      # Add /dev/nvidia3 where the node has it.
      # Add /dev/nvidia4 where the node has it.
      # Add /dev/nvidia5 where the node has it.
      # Add /dev/nvidia6 where the node has it.
      # Add /dev/nvidia7 where the node has it.
    cap_add: ["IPC_LOCK", "SYS_NICE"]
    ulimits: {"memlock": -1, "stack": 67108864}
configs:
  engine-0-launch.sh:
    file: "./engine-0.sh"
  engine-0-file-0:
    content: "\"\"\"Starts vLLM behind this file's middlewares: `python3 -I vllm_access.py FIRST[,SECOND] vllm serve ...`.\n\nThis file stands alone: it lies beside the launch script, and vLLM imports the middlewares from it.\n\"\"\"\n\nfrom __future__ import annotations\n\nimport hmac\nimport ipaddress\nimport json\nimport os\nimport sys\nfrom collections import deque\nfrom collections.abc import Awaitable, Callable\nfrom pathlib import Path\nfrom typing import Any\nfrom urllib.parse import urlsplit\n\n# A copy of spec/addresses.py's list, which cannot be imported here.\nPRIVATE_NETWORKS = (\n    \"10.0.0.0/8\", \"172.16.0.0/12\", \"192.168.0.0/16\", \"100.64.0.0/10\", \"127.0.0.0/8\", \"169.254.0.0/16\",\n    \"::1/128\", \"fc00::/7\", \"fe80::/10\",\n)  # fmt: skip\nPOLICY_VIOLATION = 1008\nLOOPBACK_NAMES = (\"127.0.0.1\", \"::1\", \"localhost\")\n# Carries --allowed-origins from the command line to the middleware.\nORIGINS_VARIABLE = \"M3_ALLOWED_ORIGINS\"\n# Set where a private address proves nothing, as on a cluster that other accounts share.\nKEYED_METRICS_VARIABLE = \"M3_METRICS_NEED_KEY\"\nMEDIA_OPTIONS = (\"media_io_kwargs\", \"mm_processor_kwargs\")\n\n\nclass RequireKey:\n    \"\"\"An ASGI middleware that turns away every request and websocket without the key.\n\n    vLLM's own check covers a few path prefixes, and leaves out /invocations, which runs the model.\n    \"\"\"\n\n    def __init__(self, app: Callable[..., Awaitable[None]]) -> None:\n        self.app = app\n        self.key = os.environb[b\"VLLM_API_KEY\"]\n\n    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:\n        if scope[\"type\"] == \"lifespan\" or is_open(scope) or self.has_key(scope):\n            await self.app(scope, receive, send)\n        else:\n            await turn_away(scope, send, 401, \"Unauthorized\")\n\n    def has_key(self, scope: Any) -> bool:\n        scheme, _, key = dict(scope[\"headers\"]).get(b\"authorization\", b\"\").partition(b\" \")\n        return scheme.lower() == b\"bearer\" and hmac.compare_digest(key, self.key)\n\n\nclass RefusePages:\n    \"\"\"An ASGI middleware for an engine with no key, which turns away web pages that are not listed.\n\n    --allowed-origins only keeps a page from reading the answer. It can still post a form or open a websocket,\n    and read the answer once its own name resolves to loopback. A browser names the page in all of these.\n    \"\"\"\n\n    def __init__(self, app: Callable[..., Awaitable[None]]) -> None:\n        self.app = app\n        self.origins = json.loads(os.environ[ORIGINS_VARIABLE])\n\n    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:\n        headers = {name: value.decode(\"latin-1\") for name, value in scope.get(\"headers\", ())}\n        if b\"origin\" not in headers or self.is_allowed(headers[b\"origin\"], headers.get(b\"host\")):\n            await self.app(scope, receive, send)\n        else:\n            await turn_away(scope, send, 403, \"This origin is not in engine.args.allowed-origins.\")\n\n    def is_allowed(self, origin: str, host: str | None) -> bool:\n        # Such as vLLM's /docs, opened through a tunnel.\n        is_own_page = origin == f\"http://{host}\" and urlsplit(origin).hostname in LOOPBACK_NAMES\n        return is_own_page or origin in self.origins or \"*\" in self.origins\n\n\nclass RefuseMediaOptions:\n    \"\"\"An ASGI middleware that turns away requests with their own options for media, as vLLM does from 0.31.\n\n    They override serving.max_video_frames, and the engine has set aside no memory for a longer video.\n    \"\"\"\n\n    def __init__(self, app: Callable[..., Awaitable[None]]) -> None:\n        self.app = app\n\n    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:\n        if scope.get(\"method\") != \"POST\":\n            await self.app(scope, receive, send)\n            return\n        messages = deque([await receive()])\n        while messages[-1].get(\"more_body\"):\n            messages.append(await receive())\n\n        async def receive_again() -> Any:\n            return messages.popleft() if messages else await receive()\n\n        if option := media_option(b\"\".join(message.get(\"body\", b\"\") for message in messages)):\n            await turn_away(scope, send, 400, f\"{option} is refused, since this server limits videos.\")\n        else:\n            await self.app(scope, receive_again, send)\n\n\ndef media_option(body: bytes) -> str | None:\n    \"\"\"The first of MEDIA_OPTIONS that a request sets. A body that is no JSON object is left to vLLM.\"\"\"\n    try:\n        request = json.loads(body)\n    except (ValueError, RecursionError):\n        return None\n    return next(filter(request.get, MEDIA_OPTIONS), None) if isinstance(request, dict) else None\n\n\nasync def turn_away(scope: Any, send: Any, status: int, reason: str) -> None:\n    if scope[\"type\"] == \"websocket\":\n        await send({\"type\": \"websocket.close\", \"code\": POLICY_VIOLATION})\n        return\n    challenge = [(b\"www-authenticate\", b\"Bearer\")] if status == 401 else []\n    headers = [(b\"content-type\", b\"application/json\"), *challenge]\n    await send({\"type\": \"http.response.start\", \"status\": status, \"headers\": headers})\n    await send({\"type\": \"http.response.body\", \"body\": json.dumps({\"error\": reason}).encode()})\n\n\ndef is_open(scope: Any) -> bool:\n    \"\"\"Whether the request may come without a key.\"\"\"\n    if scope.get(\"method\") == \"OPTIONS\":\n        # A browser's preflight never has one. vLLM's CORS layer answers it, so it reaches no route.\n        return {b\"origin\", b\"access-control-request-method\"} <= dict(scope[\"headers\"]).keys()\n    if is_get(scope, \"/metrics\"):\n        return KEYED_METRICS_VARIABLE not in os.environ and is_private(scope[\"client\"][0])\n    return is_get(scope, \"/health\")\n\n\ndef is_get(scope: Any, route: str) -> bool:\n    # With --root-path, a route answers both with that prefix and without.\n    return scope.get(\"method\") == \"GET\" and scope[\"path\"] in (route, scope.get(\"root_path\", \"\") + route)\n\n\ndef is_private(client: str) -> bool:\n    try:\n        address = ipaddress.ip_address(client.removeprefix(\"::ffff:\"))\n    except ValueError:\n        # From a proxy on this node, the client is whatever X-Forwarded-For says.\n        return False\n    return any(address in ipaddress.ip_network(network) for network in PRIVATE_NETWORKS)\n\n\ndef main(names: str, *command: str) -> None:\n    middlewares = names.split(\",\")\n    if RequireKey.__name__ in middlewares and not os.environ.get(\"VLLM_API_KEY\", \"\").strip():\n        sys.exit(\"m3deploy: serving.api_key is empty, and vLLM would ask for no key.\")\n    os.environ[ORIGINS_VARIABLE] = command[command.index(\"--allowed-origins\") + 1]\n    here = Path(__file__).absolute()\n    # The folder above this file's, so that none of engine.files can hide a module of the same name.\n    # It is added and not set, because an image may need its own PYTHONPATH.\n    folders = [os.environ.get(\"PYTHONPATH\"), str(here.parents[1])]\n    os.environ[\"PYTHONPATH\"] = os.pathsep.join(filter(None, folders))\n    # The last middleware is the first to see a request, ahead of any in engine.args.\n    module = f\"{here.parent.name}.{here.stem}\"\n    flags = [word for name in reversed(middlewares) for word in (\"--middleware\", f\"{module}.{name}\")]\n    os.execvp(command[0], [*command, *flags])\n\n\nif __name__ == \"__main__\":\n    main(*sys.argv[1:])\n"
