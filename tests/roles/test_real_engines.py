"""A real engine prefills on one host and decodes on another, behind real Caddy and SMG."""

from functools import partial

import pytest

from tests.lab import images, real
from tests.roles.pair import COMPUTED, TRANSFERRED, Pair

pytestmark = [pytest.mark.lab, pytest.mark.engine, pytest.mark.slow, pytest.mark.usefixtures("caddy")]
# A prompt that no prefix cache holds.
FRESH = {"cache_salt": "a-salt-of-this-test"}


def real_pair(lab, engine):
    packages = [f"linked-{engine}==1.0", real.connector_package(lab, engine)]
    write_profile = partial(real.profile, lab, engine=engine, settings={"packages": packages})
    return Pair(
        lab, write_profile, runtime="process", health={"answer_timeout_seconds": 300, "max_tokens": 16}
    )


def test_vllm_moves_every_token_of_the_prompt(lab):
    pair = real_pair(lab, "vllm")
    pair.apply()
    before = pair.counter(pair.decoder, TRANSFERRED)
    answer = pair.ask(**FRESH).json()
    assert "Paris" in answer["choices"][0]["message"]["content"]
    tokens = answer["usage"]["prompt_tokens"]
    print(tokens, "tokens;", pair.counter(pair.decoder, COMPUTED), "computed so far by the decoder")
    assert pair.counter(pair.decoder, TRANSFERRED) - before == tokens
    assert "Paris" in pair.streamed()
    assert pair.ask(kv_transfer_params={"do_remote_prefill": False}).status == 400


def test_sglang_moves_the_cache(lab):
    pair = real_pair(lab, "sglang")
    # Its usual place for a retracted request's cache needs CUDA.
    pair.apply(decode={"engine": {"args": {"disaggregation-decode-retraction-backup": "cpu_tensor"}}})
    moved, computed = (
        "sglang:kv_transfer_total_mb_sum",
        'sglang:realtime_tokens_total{mode="prefill_compute"}',
    )
    before = pair.counter(pair.prefiller, moved)
    answer = pair.ask(**FRESH).json()
    assert "Paris" in answer["choices"][0]["message"]["content"]
    # SmolLM2's cache for one token: 30 layers of 3 heads of 64, keys and values, in float32.
    tokens = (pair.counter(pair.prefiller, moved) - before) * 2**20 / (30 * 3 * 64 * 2 * 4)
    print(tokens, "tokens moved of", answer["usage"]["prompt_tokens"])
    assert tokens == pytest.approx(answer["usage"]["prompt_tokens"], abs=1)
    assert pair.counter(pair.decoder, computed) == 0 < pair.counter(pair.prefiller, computed)
    assert "Paris" in pair.streamed()
    assert pair.ask(bootstrap_room=7).status == 400


@pytest.mark.parametrize(
    ("edit", "codes"),
    [
        ("words[2] += '/'", ["transfer-failed", "transfer-mismatch"]),
        ("at = words.index('--kv-transfer-config'); del words[at : at + 2]", ["cache-not-moved"]),
    ],
    ids=["another path", "no connector"],
)
def test_a_vllm_decoder_that_breaks_in_silence_is_named(lab, edit, codes):
    """A package on the node edits the decoder's command line, where `validate` cannot see it."""
    pair = real_pair(lab, "vllm")
    files = {
        "meddler.pth": "import meddler\n",
        "meddler.py": f"from sys import argv as words\nif words[1:2] == ['serve']: {edit}\n",
    }
    images.write_wheel(lab.shared / "wheels", "meddler", files)
    packages = ["linked-vllm==1.0", real.connector_package(lab, "vllm"), "meddler==1.0"]
    said = pair.apply(decode={"engine": {"packages": packages}}, expect=1).stderr
    assert [code for code in codes if f"error[{code}]" not in said] == []
    assert "it was undone" in said
