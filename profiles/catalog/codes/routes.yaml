route-conflict: A name has two meanings, a model's pools have different aliases, or the fallback does not say which models may leave.
share: A pool has a share but there is no gateway, or a model's shares do not account for all of its requests.
share-over-capacity: A pool's share of requests is at least twice its part of that model's devices.
