"""The result of `verify`, for a person at a terminal."""

from rich.console import Console
from rich.text import Text

from migrate.harness.results import Cause, PipelineResult, Verification
from migrate.model.findings import Place
from migrate.report import messages, protection, synthetic_setup
from migrate.report.paths import shown_line
from migrate.report.safe import for_terminal

STYLES = {"equivalent": "bold green", "different": "bold red", "undecided": "bold yellow"}


def print_text(verification: Verification, console: Console) -> None:
    """Print a verification."""
    for line in lines(verification):
        console.print(line)


def lines(verification: Verification) -> list[Text]:
    """Return the styled lines of a verification: each pipeline, the facts of the run, and the verdict."""
    found = [line for pipeline in verification.pipelines for line in (*_pipeline_lines(pipeline), Text())]
    said = [
        f"not reached: {shown_line(Place(gap.path, gap.line, cell=gap.cell))}"
        for gap in verification.not_reached
    ]
    if verification.interpreter:
        said.append(f"interpreter: {verification.interpreter}")
    if verification.tensorflow:
        said.append(f"TensorFlow {verification.versions}: {messages.devices(verification)}")
    said += protection.sentences(verification.protection)
    if verification.detail:
        said.append(verification.detail)
    if verification.reproduce:
        said.append(f"reproduce: {verification.reproduce}")
    verdict = Text.assemble("verdict: ", (verification.verdict, STYLES[verification.verdict]))
    return [*found, *(Text(for_terminal(sentence)) for sentence in said), verdict]


def _pipeline_lines(pipeline: PipelineResult) -> list[Text]:
    """Return a pipeline's place and verdict, followed by a line for each fact."""
    place = for_terminal(shown_line(Place(pipeline.path, pipeline.line, cell=pipeline.cell)))
    said = [(pipeline.detail, "")]
    if pipeline.difference and not pipeline.reason.has(Cause.VALUE_DIFFERS):
        said.append((f"first at {messages.difference(pipeline.difference)}", ""))
    if pipeline.graph_difference:
        said.append((f"graphs: {messages.graph_difference(pipeline.graph_difference)}", ""))
    if basis := messages.basis_of_pass(pipeline):
        said.append((basis, ""))
    if pipeline.evidence != "none":
        said.append((f"evidence: {messages.evidence(pipeline)}; {pipeline.batches} batches", ""))
    speeds = ("old", pipeline.old_speed), ("new", pipeline.new_speed)
    said += [(f"{side}: {messages.speed(speed)}", "dim") for side, speed in speeds if speed]
    said += [
        (f"{label[0].lower()}{label[1:]}: {text}", "")
        for label, text in synthetic_setup.facts(pipeline.setup)
    ]
    said += [(f"note: {note}", "") for note in pipeline.notes]
    head = Text.assemble((place, "bold"), ": ", (pipeline.verdict, STYLES[pipeline.verdict]))
    return [head, *(Text(for_terminal(f"  {text}"), style) for text, style in said)]
