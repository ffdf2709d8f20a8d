accuracy: A setting is reported to make the model's answers worse.
adapter-base: An adapter was trained on another model than the one that is served.
adapter-name: Clients cannot ask for an adapter by its name alone; SGLang needs `MODEL:ADAPTER`.
adapter-rank: An adapter's rank is above the engine's limit.
adapter-unchecked: No lock describes an adapter, so its base model and rank are not checked.
adapter-unsupported: An adapter is not a plain LoRA, which is all that the engines apply.
all-reduce-backend: The chosen all-reduce cannot span nodes.
benchmark-only: A setting exists for benchmarks, and changes the model's answers.
block-size: The cache's block size is one that the model or the attention kernels cannot use.
cann-environment: A process on Ascend lacks the variables that CANN's scripts set.
device-variable: The profile sets a variable that overrides the devices m3deploy chooses.
duplicate-key: A key is given twice in one map, perhaps in two spellings.
engine-too-new: The engine has dropped this model's architecture.
engine-too-old: The engine's version predates the model, or a fix that the model needs.
exposed-routes: This engine cannot be made to ask for its key on every route.
exposed-without-key: The engine listens beyond loopback, or runs in a pod or a Slurm job, and asks for no key.
extends-cycle: Profiles extend each other in a circle, or too many levels deep.
file-exists: A command would have to overwrite a file.
fit-unknown: Memory is not checked, or only in part, because something is unknown or not modelled.
image-hardware: The image is built for another accelerator or engine.
image-version: The image's tag and engine.version disagree.
inherited-trust: trust-remote-code is inherited from a parent, but the profile loads code from somewhere else.
kv-cache-tight: The cache barely holds one request of the full length, or holds less than the model's own limit.
kv-cache-too-small: The cache cannot hold one request of the full length.
licence: The model's licence has conditions.
literal-secret: The profile holds a secret itself, in place of a reference to one.
max-len-beyond-config: The context is longer than the model's config.json allows.
model-config: The file that model.config names is not a JSON object.
model-mismatch: A parser or draft belongs to another model.
model-unsupported: This engine or platform has no code for the model.
moe-backend: The chosen kernels for the experts are switched off, or are not for this accelerator.
no-recipe: Nobody is known to have run this combination.
not-expanded: A value holds a shell variable or a relative path, and reaches the engine as it is written.
out-of-memory: A device runs out of memory outside the cache.
pipeline-async: This engine version's asynchronous scheduling has a race condition with pipeline stages.
pipeline-draft: This version cannot run a draft model with pipeline stages.
quant-block-divisibility: Tensor parallelism would cut through a block of weights that shares one scale.
quant-emulated: The accelerator has no native kernels for the weights' format, so it runs more slowly.
quant-hardware: The accelerator, or this engine on it, cannot run a number format.
quant-mismatch: The quantization that is asked for is not the checkpoint's.
revision-mismatch: model.revision is a commit of another repository.
route-closed: The gateway does not let through the route of a pool's task.
setting-ignored: The engine accepts a setting, and does nothing with it.
shm: The ranks have too little shared memory.
start-downloads: The engine downloads something as it starts that m3deploy does not stage.
startup-timeout: A timeout is shorter than loading the weights takes.
tp-divisibility: The model's heads or experts cannot be shared evenly among the devices.
unknown-accelerator: hardware.accelerator is not in the catalog.
unknown-key: A key is not part of the profile format.
unknown-waiver: A waiver names a code that no finding has.
unsupported-task: The model's task cannot be proven or measured, or is not the one that the profile states.
weights-do-not-fit: The weights leave no room for a cache in the engine's share of device memory.
yaml-syntax: The file is not YAML, or uses a part of YAML that profiles do not have.
