"""Which variables' values may be written into a profile. Any other could be a secret."""

import re

from orchestrator.engines.flags import FlagTable
from orchestrator.spec.placeholders import NODE_FACT

_SWITCH = re.compile(r"|[01]|true|false|yes|no|on|off|none|debug|info|warn(ing)?|error", re.IGNORECASE)
# A longer one could be a numeric password.
_SMALL_NUMBER = re.compile(r"-?\d{1,5}(\.\d{1,5})?")
# The settings of vendors' libraries, and of any process, that take a word, a path or a list.
_KNOWN_NAME = re.compile(
    r"(NCCL|HCCL|CNCL|GLOO|TP)_SOCKET_(IFNAME|FAMILY)"
    r"|NCCL_(ALGO|PROTO|NET|NET_PLUGIN|IB_HCA|(P2P|NET_GDR)_LEVEL|DEBUG|DEBUG_(SUBSYS|FILE)|TOPO_FILE)"
    r"|HCCL_(ALGO|OP_EXPANSION_MODE)|UCX_(TLS|NET_DEVICES)|FI_PROVIDER"
    r"|NVSHMEM_(HCA_LIST|BOOTSTRAP_UID_SOCK_IFNAME)|NVIDIA_DRIVER_CAPABILITIES"
    r"|CUDA_(HOME|DEVICE_ORDER|MODULE_LOADING|CACHE_PATH)|CUBLAS_WORKSPACE_CONFIG"
    r"|ROCM_(HOME|PATH)|HSA_OVERRIDE_GFX_VERSION|AITER_MOE_SORT_BACKEND|ASCEND_(HOME_PATH|TOOLKIT_HOME)"
    r"|PYTORCH_((CUDA|HIP|NPU|MLU)_)?ALLOC_CONF|PYTORCH_ROCM_ARCH|TORCH_(HOME|LOGS|CUDA_ARCH_LIST)"
    r"|(TRITON|TORCHINDUCTOR)_CACHE_DIR|TRITON_PTXAS_PATH|OMP_(PROC_BIND|PLACES|WAIT_POLICY)|KMP_AFFINITY"
    r"|HF_ENDPOINT|LD_(PRELOAD|LIBRARY_PATH)|PATH|PYTHONPATH|HOME|TMPDIR|VIRTUAL_ENV|XDG_(CACHE|CONFIG)_HOME"
    r"|TZ|LANG|LC_(ALL|CTYPE)|(HTTPS?|ALL|NO)_PROXY|(https?|all|no)_proxy|SSL_CERT_(FILE|DIR)|REQUESTS_CA_BUNDLE"
)
# Names that say that their value is an amount, which may thus have more digits.
_AMOUNT_NAME = re.compile(r"\w+(SIZE|BYTES|THRESHOLD|TIMEOUT(_MS|_S|_SEC)?)")
# Even a known variable is doubted for these. TOKENS and TOKENIZER are about text.
_SECRET_NAME = re.compile(
    r"PASS|PWD|SECRET|CRED|AUTH|LICEN[CS]E|COOKIE|HEADER|TOKEN(?!S|IZER)|KEY|(^|_)(PIN|PW|OTP|SALT)(_|$)",
    re.IGNORECASE,
)
# Words, numbers, paths and lists. A URL's login or query needs a character that is not here.
_PLAIN_VALUE = re.compile(r"[\w.,:;/=^|*+\[\]-]*", re.ASCII)
_RANDOM_RUN = re.compile(r"[A-Za-z0-9]{20}")


def is_harmless(table: FlagTable, name: str, text: str) -> bool:
    """A switch, a small number, or a plain value of a variable that is known by its whole name."""
    if _SWITCH.fullmatch(text):
        return True
    if _SECRET_NAME.search(name):
        return False
    if name in table.variables or _KNOWN_NAME.fullmatch(name):
        return bool(_PLAIN_VALUE.fullmatch(NODE_FACT.sub("", text))) and not _RANDOM_RUN.search(text)
    return bool(_SMALL_NUMBER.fullmatch(text) or (_AMOUNT_NAME.fullmatch(name) and text.isdecimal()))
