edited-file: A rendered file was edited, or may have been, and `render` replaces or removes it.
file-unreadable: A file cannot be read, or is not the kind of file that was expected.
file-unwritable: A file or folder cannot be written.
foreign-file: A file that m3deploy did not write is in the way.
format-version: A profile, lock, saved plan or node record has a format that this m3deploy does not know.
invalid-value: A value has the wrong type or form.
layout: The replicas do not match the nodes and devices that are listed.
missing-key: A key that is needed is not set, here or in a parent.
no-nodes: The command needs nodes, and the profile lists none.
not-a-profile: The file is empty, or is not a map of keys to values.
profile-not-found: The name is neither a file nor a bundled profile.
same-machine: Two names of the deployment lead to one machine.
too-large: An input is past a stated limit.
tp-exceeds-devices: A replica needs more devices than its nodes have.
pool-needed: The profile has several pools, and this needs --pool to say which.
pool-unknown: The profile has no pool of that name.
pool-entangled: With --pool, the change could not leave the other pools as they are.
not-built: The profile asks for something that m3deploy does not do yet.
