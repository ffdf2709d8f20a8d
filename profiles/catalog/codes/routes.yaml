route-conflict: One name is used for two models or adapters, a model's pools have different aliases, or `gateway.fallback.models` is needed.
share: A pool has a share but there is no gateway, or a model's shares do not account for all of its requests.
share-over-capacity: A pool's share of requests is at least twice its fraction of that model's devices.
