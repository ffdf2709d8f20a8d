"""What ansible-runner starts, once for a change: `ansible-playbook` for each playbook that it is sent.

Loading Ansible takes several times as long as a step does, so it is loaded once, and each run is a fork.
The arguments are those of `ansible-playbook`, with a named pipe in place of the playbook.
"""

import gc
import os
import sys
import warnings

# Starts the line that follows each run, and has its exit status.
ENDED = "@m3deploy ended "


def serve(options: list[str], pipe: str) -> None:
    """Run the playbooks that the pipe names, one after another, until m3deploy closes it or dies."""
    # An open that blocked would wait for ever if m3deploy had died already.
    names = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
    os.set_blocking(names, True)
    from ansible.cli import playbook
    from ansible.plugins import loader
    from ansible.utils.display import Display

    loader.init_plugin_loader()
    warnings.filterwarnings("ignore", "AnsibleCollectionFinder has already been configured")
    # Every run loads all plugins of these kinds in just this way, and then finds them loaded.
    for kind in (loader.become_loader, loader.callback_loader, loader.connection_loader, loader.shell_loader):
        list(kind.all(class_only=True))
    # Otherwise each fork's garbage collection would copy all that has been loaded.
    gc.freeze()
    for name in os.fdopen(names):
        if not (run := os.fork()):
            sys.exit(playbook.main(["ansible-playbook", *options, name.strip()]))
        # Through Ansible, so that it reaches ansible-runner as an event, after those of the run.
        Display().display(f"{ENDED}{os.waitstatus_to_exitcode(os.waitpid(run, 0)[1])}")


if __name__ == "__main__":
    serve(sys.argv[1:-1], sys.argv[-1])
