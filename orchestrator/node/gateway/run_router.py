"""Starts SMG with the guards' key, which it has no variable for: run_router.py KEY_VARIABLE FLAG...

It runs alone, in the router's image or environment. On the command line, any account could read the key.
"""

import os
import sys

if __name__ == "__main__":
    from smg.launch_router import launch_router, parse_router_args

    key_variable, *flags = sys.argv[1:]
    launch_router(parse_router_args([*flags, f"--api-key={os.environ[key_variable]}"]))
