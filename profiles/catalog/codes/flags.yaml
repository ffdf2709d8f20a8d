unknown-flag: The pinned engine version has no flag of this name.
hidden-flag: An entry of `engine.args` would reach the engine as a flag that was not checked, such as an abbreviation or `host=::`.
removed-flag: The flag is gone from the pinned engine version.
deprecated-flag: The pinned engine version still takes the flag, but has replaced it.
flag-value: A flag's value has the wrong type, or is not among its choices or keys.
flag-conflict: A flag in `engine.args` contradicts a structured setting, or another spelling of itself.
flag-owned: A flag in `engine.args` is one that m3deploy decides, such as the port or a rank.
unsupported-setting: The engine, its version, the platform or the model lacks what a setting asks for.
unknown-variable: The pinned engine version does not read this environment variable.
removed-variable: The environment variable is gone from the pinned engine version.
no-flag-data: There is no flag data for this engine version. Flags are checked against the nearest version, and give only warnings.
key-in-log: This engine version writes its own API key to its log.
hub-offline: A flag names a model on the hub, which the server is not allowed to download.
prompts-logged: A flag makes the engine log requests or answers.
tool-template: The model's own chat template is not the one that its recipe uses for tool calls.
open-media: This engine cannot be kept from fetching the URLs, or opening the files, that a client names.
plugin-missing: A parser plugin is named by a relative path, and its file is not sent or mounted.
