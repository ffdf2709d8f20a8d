"""A real Prometheus on a bundle's files, and the dashboard's queries."""

import json
import subprocess
from contextlib import contextmanager
from urllib.parse import quote

from tests.lab.host import wait_until


@contextmanager
def scraping(lab, bundle):
    """Gives a function that returns a query's series."""
    settings = "global: {scrape_interval: 1s, evaluation_interval: 1s}\nrule_files: [prometheus-rules.yml]\n"
    (bundle / "whole.yml").write_text((bundle / "prometheus.yml").read_text() + settings)
    options = [f"--config.file={bundle}/whole.yml", f"--storage.tsdb.path={bundle}/data"]

    def query(text):
        reply = lab.run(["curl", "-s", f"127.0.0.1:9090/api/v1/query?query={quote(text)}"]).stdout
        return json.loads(reply)["data"]["result"] if reply.startswith("{") else []

    command = ["prometheus", *options, "--web.listen-address=127.0.0.1:9090"]
    with lab.popen(command, stderr=subprocess.DEVNULL) as prometheus:
        try:
            wait_until(lambda: query("up"), "Prometheus to scrape", interval=0.5)
            yield query
        finally:
            prometheus.kill()


def panels(bundle, deployment):
    """Each panel's query by its title."""
    dashboard = json.loads((bundle / "grafana-dashboard.json").read_text())
    return {
        panel["title"]: panel["targets"][0]["expr"].replace("$deployment", deployment)
        for panel in dashboard["panels"]
    }
