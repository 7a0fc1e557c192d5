import os
import re
import subprocess

import httpx
import pytest

from tests.kafka_support import running, wait_for
from tests.support import WITH_A_REFERENCE, run_command


def test_the_demo_shows_outliers_with_reasons_and_names_attacks():
    done = run_command("demo")
    assert done.returncode == 0, done.stderr
    outliers = [line for line in done.stdout.splitlines() if "  outlier  " in line]
    assert outliers
    assert all(re.search(WITH_A_REFERENCE, line) for line in outliers)
    assert "port_scan from" in done.stdout


@pytest.mark.kafka
@pytest.mark.long
def test_the_live_demo_shows_trouble_in_both_feeds_at_one_address_and_leaves_nothing(tmp_path):
    elsewhere = {"TMPDIR": str(tmp_path), "STREAM_DETECTOR_PIPELINE": "in-earnest"}
    with running("demo", "--live", "--console-port=0", stdout=subprocess.PIPE, env=os.environ | elsewhere) as demo:
        address = demo.stdout.readline().split()[-1].decode()

        def worst(pipeline):
            answer = httpx.get(f"{address}/api/overview?pipeline={pipeline}&show=all", trust_env=False, timeout=60)
            return [alert for alert in answer.json()["alerts"] if alert["level"]]

        assert wait_for(lambda: worst("sensors"))[0]["values"]
        assert wait_for(lambda: worst("flows"))[0]["target"]
        children = demo.children()
    assert (demo.returncode, list(tmp_path.iterdir())) == (0, [])
    assert not any(child.is_running() for child in children)
