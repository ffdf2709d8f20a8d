# The figures of a replica, for `status`, the alert rules and the dashboard. An engine's METRICS says what each is
# read from, and `kind` how:
#
#   sum, max   of gauges, now
#   count      the growth of one counter
#   ratio      the growth of one counter over that of another, which counts the samples
#   rest       what such a ratio leaves of 1
#   median     of a histogram's new samples
#
# A figure stands out if it is more than `times` that of the pool's other replicas, and above it by more than
# `margin`. A replica with fewer than `samples` is neither judged nor compared with.
queue:
  title: queue
  heading: QUEUE
  kind: sum
  unit: requests
  stands_out: {times: 3, margin: 10, samples: 0}
# A median, since one very long prompt would decide a mean. The samples are more than a watcher's own requests.
time_to_first_token_seconds:
  title: time to first token
  heading: FIRST TOKEN
  kind: median
  unit: seconds
  stands_out: {times: 3, margin: 1, samples: 30}
time_between_tokens_seconds:
  title: time between tokens
  heading: BETWEEN TOKENS
  kind: ratio
  unit: seconds
  stands_out: {times: 2, margin: 0.02, samples: 30}
# These two follow the prompts that a replica happens to get, so they are not compared.
cache_use:
  title: cache use
  heading: CACHE USE
  kind: max
  unit: share
hit_rate:
  title: prefix cache hit rate
  heading: HIT RATE
  kind: ratio
  unit: share
error_rate:
  title: error rate
  heading: ERRORS
  kind: ratio
  unit: share
  stands_out: {times: 3, margin: 0.1, samples: 20}
# Only prefill and decode pools have the rest, and they are wrong in themselves above `limit`.
# A short prompt is not counted, since the watcher and `status` put theirs straight to a decoder.
own_prompts:
  title: share of long prompts that were not prefilled
  heading: OWN PROMPTS
  kind: rest
  unit: share
  limit:
    above: 0.1
    samples: 10
    code: decoder-prefills
    alert: DecoderComputesPrompts
    says: computes prompts itself
    fix: It gets requests without a prefiller's cache. Read both roles' `m3deploy logs`.
failed_transfers:
  title: count of failed transfers
  heading: FAILED TRANSFERS
  kind: count
  unit: requests
  limit:
    above: 2
    samples: 0
    code: transfers-failing
    alert: TransfersFailing
    says: fails to move caches
    fix: A stream whose transfer fails can end empty, with status 200. Run `m3deploy preflight`, and read the logs.
