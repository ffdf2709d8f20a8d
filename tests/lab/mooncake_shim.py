"""Keeps SGLang's prefiller from asking for pinned memory, which only a GPU's driver has."""

import importlib.machinery
import sys

MODULE = "sglang.srt.disaggregation.mooncake.conn"


class Loader(importlib.machinery.SourceFileLoader):
    def exec_module(self, module):
        super().exec_module(module)
        module.MooncakeKVSender.supports_host_tensor_indices = False


class Finder:
    def find_spec(self, name, path, target=None):
        if name != MODULE:
            return None
        spec = importlib.machinery.PathFinder.find_spec(name, path)
        spec.loader = Loader(name, spec.origin)
        return spec


sys.meta_path.insert(0, Finder())
