"""vLLM's start-up run of the vision encoder, and the limit on a video's frames that bounds it."""

import json
import subprocess
from pathlib import Path

import pytest

from orchestrator import checks
from orchestrator.checks.memory.estimate import longest_context
from orchestrator.checks.memory.vision import encoder_run
from orchestrator.engines import engine
from orchestrator.engines.arguments import flag_values
from tests.checks.calibration import GIB
from tests.checks.cases import bundled, found

NO_LIMIT = "serving.max_video_frames=null"
WHOLE = "engine.args.mm-encoder-tp-mode=data"
# The peaks, in GiB, that vLLM's own encoder gave. The rows of docs/memory.md come first.
PEAKS = {
    f"{limit} {layout}": peak
    for limit, peaks in {
        NO_LIMIT: (15.1, 15.8, 24.9),
        f"{NO_LIMIT} serving.max_context=1M": (22.2, 23.3, 36.7),
        "serving.max_context=1M": (2.8, 3.0, 4.7),
        "serving.max_videos=0": (0.9, 1.0, 0.3),
    }.items()
    for layout, peak in zip(("", "parallel.tensor=4", WHOLE), peaks, strict=True)
} | {
    "parallel.tensor=1": 4.5,
    "parallel.tensor=2 serving.max_videos=2 serving.max_video_frames=31": 1.6,
    "serving.max_context=4096": 0.9,
    "serving.max_videos=0 serving.max_images=1 serving.max_sequences=8": 0.5,
    "engine.args.limit-mm-per-prompt.video.width=448": 1.4,
}


def flags(loaded):
    return flag_values(loaded, engine(loaded.profile.engine.name).settings(loaded))


def run(sets):
    about = checks.subject(bundled("m3-bf16-h200", sets))
    return encoder_run(about, about.shape, checks.estimate(about).work)


@pytest.mark.parametrize("sets", PEAKS)
def test_the_peak_follows_the_context_the_layout_and_the_limits(sets):
    assert run(sets).peak / GIB == pytest.approx(PEAKS[sets], rel=0.02, abs=0.06)


@pytest.mark.engine
@pytest.mark.slow
def test_vllms_own_encoder_allocates_as_much(tmp_path):
    from tests.lab import real

    profiles = [bundled("m3-bf16-h200", sets) for sets in PEAKS]
    cases = [{**checks.fit(loaded).work._asdict(), "flags": flags(loaded)} for loaded in profiles]
    command = [real.vllm_python(), Path(__file__).with_name("vllm_encoder.py"), tmp_path / "counted.json"]
    subprocess.run(command, input=json.dumps(cases), text=True, check=True)
    counted = json.loads((tmp_path / "counted.json").read_text())
    for sets, loaded, theirs in zip(PEAKS, profiles, counted, strict=True):
        assert theirs["peak"] / GIB == pytest.approx(PEAKS[sets], abs=0.051), sets
        assert run(sets) == pytest.approx((theirs["peak"], theirs["kept"]), rel=0.02), sets
        if loaded.profile.serving.max_videos != 0:
            assert theirs["frames_of_an_hour"] == (loaded.profile.serving.max_video_frames or 3600)


def test_a_later_vllm_encodes_a_smaller_video():
    assert run(f"{NO_LIMIT} serving.max_context=1M engine.version=0.35.0").peak / GIB == pytest.approx(
        2.13, 0.01
    )


@pytest.mark.parametrize(
    ("name", "sets"), [("m3-bf16-h200", "serving.max_context=256k"), ("m3-mxfp8-h100", "")]
)
def test_the_frame_limit_is_what_makes_these_fit(name, sets):
    assert checks.fit(bundled(name, sets)).fits
    assert not checks.fit(bundled(name, f"{sets} {NO_LIMIT}")).fits


def test_the_longest_context_allows_for_its_own_video():
    longest = longest_context(checks.subject(bundled("m3-bf16-h200", NO_LIMIT)))
    verdicts = [
        checks.fit(bundled("m3-bf16-h200", f"{NO_LIMIT} serving.max_context={context}")).fits
        for context in (longest, longest + 1)
    ]
    assert (verdicts, longest) == ([True, False], pytest.approx(168_000, rel=0.02))


@pytest.mark.parametrize(
    "sets", ["serving.max_videos=0", "serving.text_only=true", "model.repo=MiniMaxAI/MiniMax-M2.7"]
)
def test_no_frame_limit_is_passed_where_no_video_can_come(sets):
    assert "num_frames" not in str(flags(bundled("m3-bf16-h200", sets)))


def test_the_frame_limit_reaches_each_engine():
    vllm = flags(bundled("m3-bf16-h200", "serving.max_images=4 serving.max_videos=2"))
    assert vllm["limit-mm-per-prompt"] == {"image": 4, "video": {"count": 2, "num_frames": 64}}
    assert vllm["media-io-kwargs"] == {"video": {"video_backend": "opencv", "num_frames": 64, "fps": 1}}
    sglang = flags(bundled("m3-bf16-h200-sglang", "serving.max_video_frames=8"))
    assert sglang["mm-process-config"] == {"video": {"max_frames": 8}}


def test_clients_videos_may_not_outgrow_the_one_that_memory_was_set_aside_for():
    assert list(found(bundled("m3-bf16-h200", "engine.args.media-io-kwargs.video.num_frames=256"))) == [
        "flag-conflict"
    ]
