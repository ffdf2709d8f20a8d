"""`bench --plot`: throughput against latency. It needs the extra `plot`."""

import io

from matplotlib.figure import Figure

from orchestrator.monitor.bench import STATISTICS, Sweep


def drawn(sweep: Sweep, kind: str) -> bytes:
    """One panel for TTFT and one for TPOT, with a point for each concurrency."""
    figure, first = Figure(figsize=(11, 4.5), layout="constrained"), sweep.runs[0]
    load = f"{first.workload['input_tokens']} tokens in, {first.workload['output_tokens']} out"
    figure.suptitle(f"{first.measured['model']}, {first.endpoint or first.replica}: {load}", parse_math=False)
    rates = [run.output_tokens_per_second for run in sweep.runs]
    panels = {
        "Time to first token (ms)": ([run.ttft_ms for run in sweep.runs], sweep.goal.ttft_ms),
        "Time per output token (ms)": ([run.tpot_ms for run in sweep.runs], sweep.goal.tpot_ms),
    }
    for axes, (title, (times, goal)) in zip(figure.subplots(1, 2), panels.items(), strict=True):
        for statistic in STATISTICS:
            axes.plot([each[statistic] for each in times], rates, marker="o", label=statistic)
        for run, each, rate in zip(sweep.runs, times, rates, strict=True):
            label = f"{run.workload['concurrency']} at once"
            axes.annotate(label, (each["p99"], rate), xytext=(5, -12), textcoords="offset points")
        if goal:
            axes.axvline(goal, color="grey", linestyle="--", label="goal for p99")
        axes.margins(0.15)
        axes.set(xlabel=title, ylabel="Output tokens a second", xlim=(0, None), ylim=(0, None))
        axes.legend()
    picture = io.BytesIO()
    figure.savefig(picture, format=kind)
    return picture.getvalue()
