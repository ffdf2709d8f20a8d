cache-not-moved: A prefiller and a decoder answer correctly, but the decoder computes the prompt itself.
change-in-progress: Someone holds the deployment's lock, and is changing it.
change-unfinished: A change was cut short, or some replicas run another release than was last applied.
confirmation-needed: The command would disturb what runs, there is no terminal, and `--yes` was not given.
declined: The question at the terminal was answered with no.
device-claimed: Another deployment on the node has one of the devices.
drift: A server differs from what m3deploy started.
gateway-unreachable: A gateway cannot reach a replica that has answered correctly.
host-key-changed: A host's key is not the one that was trusted.
host-key-unknown: A host's key has not been trusted yet.
internal-error: A bug in m3deploy's code on a node.
interrupted: Ctrl-C or SIGTERM stopped a change at a safe point.
last-replica: A replica or gateway was left running, because no other serves and the plan had announced no downtime.
lock-lost: A step ran after its change had lost the lock, and was refused.
locked: Another change holds the deployment's lock.
missing-tool: A program that m3deploy needs is not installed.
name-clash: Nodes that the command reached belong to different deployments of one name.
name-taken: A container that m3deploy did not make has the name of a server.
no-answer: A server that is up gives no usable reply to the known-answer request.
no-such-release: There is no release to roll back to, or the nodes no longer keep it.
no-way-back: A replica was left running, because it could not have been started again and the plan had not listed that risk.
node-drained: A node is drained. This is an error if servers still run on it, or if nothing else serves.
node-error: The node's system refused an operation, for lack of rights or space for example.
not-deployed: The deployment, or one of its replicas, is not on the nodes.
not-proven: A replica has never answered correctly, or the last change is unfinished.
not-ready: A replica runs, but is still loading or is out of the gateway.
not-staged: A server could not start without weights, an image or packages that have to be staged first.
not-supervised: A server is a detached process, which nothing restarts.
now-running: What serves, and what does not, after a change that failed.
old-secret: A node or a server has missed a change of a secret.
other-account: The deployment was made by another account on the node.
playbook-failed: Ansible failed outside m3deploy's own code.
python-version: The node has no Python 3.8 or later.
rollout-failed: A change failed. The message says whether everything was put back.
secret-put-back: A failed change has given a secret its old value back.
secret-unset: A secret's variable or file is empty or missing.
ssh-denied: The host refused the login.
stale-plan: The nodes, the profile or a secret have changed since the plan was made.
start-failed: A new server could not be started, or died before it was proven.
state-damaged: The record or a release on a node is missing or unreadable.
stop-failed: A server does not end, even when it is killed.
sudo-denied: sudo refused, or asked for a password that was not given.
transfer-failed: A request through the router fails, as the cache does not get from the prefiller to the decoder.
unknown-replica: No replica of that name runs.
unreachable: A node cannot be reached, or stopped answering.
wrong-answer: A server's answer to the known question is wrong.
wrong-model: The server on the port does not offer the profile's model.
