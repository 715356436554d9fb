"""The manual's examples run as they are written."""

import doctest
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from ringfence import api, triaging
from ringfence.cli.arguments import build_parser
from ringfence_schemas import producer as encoders
from tests.harness import run, until

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md")), ROOT / "benchmarks/README.md"]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def commands(block):
    lines = (re.split(r"\s{2,}| [>&#|]", line)[0] for line in block.splitlines())
    return [shlex.split(line)[1:] for line in lines if line.startswith("ringfence ")]


@pytest.mark.parametrize("name", ["getting-started.md", "triage.md", "features.md", "messages.md"])
def test_a_pages_examples_run(name):
    page = ROOT / "docs" / name
    assert blocks(page, "python")
    for code in blocks(page, "python"):
        exec(code, {})
    for arguments in commands("".join(blocks(page, "sh"))):
        outcome = run(*arguments)
        assert outcome.code == 0, outcome.err


@pytest.mark.parametrize("module", [api, encoders, triaging], ids=lambda module: module.__name__)
def test_the_examples_in_docstrings_run(module):
    results = doctest.testmod(module)
    assert results.attempted and not results.failed


def test_the_readme_gets_from_a_producer_to_alerts(one_stream):
    stream, (producer,) = one_stream, blocks(PAGES[0], "python")
    if stream.settings.kafka_api_version:
        pytest.skip("the README's producer is for real Apache Kafka")
    producer = producer.replace("127.0.0.1:9092", stream.settings.bootstrap_servers)
    producer = producer.replace('"inputs"', repr(stream.settings.input_topic))
    subprocess.run([sys.executable, "-c", producer], check=True)
    train, worker, alerts = commands("".join(blocks(PAGES[0], "sh")))
    assert stream.run(*train).code == 0
    stream.start(*worker)
    tail = stream.start(*alerts)
    until(lambda: "bot-1" in tail.output)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere_and_commands_parse(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / (target or page.name)
        assert linked.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
    for arguments in commands("".join(blocks(page, "(?:sh|text)"))):
        build_parser().parse_args(arguments)
