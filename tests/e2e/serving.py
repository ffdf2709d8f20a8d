"""What a user can see of a deployment."""

QUESTION = [{"role": "user", "content": "What is the capital of France?"}]
LOCAL = "http://127.0.0.1:8000/v1"


def streamed_answer(lab, host, endpoint=LOCAL, key="none"):
    """The pieces of an answer, as the real client gets them on `host`."""
    # Here, since it would add seconds to every collection.
    import openai

    direct = openai.DefaultHttpxClient(trust_env=False)
    with lab.network(host), openai.OpenAI(base_url=endpoint, api_key=key, http_client=direct) as client:
        (model,) = client.models.list().data
        chunks = client.chat.completions.create(
            model=model.id, messages=QUESTION, temperature=0, max_tokens=16, stream=True
        )
        return [piece for chunk in chunks for choice in chunk.choices if (piece := choice.delta.content)]


def assert_answers(lab, host, endpoint=LOCAL, key="none"):
    pieces = streamed_answer(lab, host, endpoint, key)
    assert len(pieces) > 1
    assert "Paris" in "".join(pieces)


def listener(host, port=8000):
    """The id and start time of the process that serves the port."""
    pid = host.out(f"ss -Hltnp 'sport = {port}'").partition("pid=")[2].partition(",")[0]
    return pid, host.read(f"/proc/{pid}/stat").rpartition(")")[2].split()[19]


def traces(host):
    """Every container, unit and process that a deployment may have left."""
    found = host.containers() if host.docker else []
    if host.systemd:
        found += host.out("find /etc/systemd /home -name 'm3deploy.*.service'").split()
    system = ("/lib/systemd/", "/usr/bin/dbus", "/usr/sbin/dockerd", "/usr/bin/containerd", "(sd-pam)")
    return found + [line for line in host.processes() if not line.startswith(system)]
