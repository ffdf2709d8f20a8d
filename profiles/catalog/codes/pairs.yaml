connector-replaced: A flag or variable would replace, or misdirect, the connector that moves the cache between prefill and decode.
decoder-prefills: A decoder has lately computed long prompts itself, in place of reading them from a prefiller.
pair-doubtful: A setting of a prefill or decode pool may keep the cache from moving, or hide that it does not.
pair-incomplete: A model has a prefill pool and no decode pool, or the reverse.
pair-layout: The connector cannot map a prefiller's devices to a decoder's.
pair-mismatch: A prefill and a decode pool differ in something that has to be equal for the cache to move.
role-unsupported: A prefill or decode pool has hardware, a task or a setting that roles do not work with.
transfers-failing: Transfers of the cache to or from a replica have lately failed.
