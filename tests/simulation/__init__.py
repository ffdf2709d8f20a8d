"""A simulated cluster, on which the real commands meet drawn faults. See docs/simulation.md.

series.py draws what happens, world.py is the machines, wiring.py puts them under the product's code,
commands.py runs the commands and injects the faults, and promises/ checks what must hold.
"""
