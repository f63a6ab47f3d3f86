"""Datasets, baselines, scoring and reports."""

from self_demos.evaluation.case import Case
from self_demos.evaluation.datasets.custom import write_cases
from self_demos.evaluation.datasets.loader import load_cases
from self_demos.evaluation.datasets.logs import build_cases
from self_demos.evaluation.datasets.ood import out_of_demonstration
from self_demos.evaluation.episodes.environment import Episode, Sandbox
from self_demos.evaluation.gate import Gate, GateResult, Regression
from self_demos.evaluation.outcomes import Outcome, read_outcomes
from self_demos.evaluation.reporting.report import Report
from self_demos.evaluation.runner import Evaluation
from self_demos.evaluation.scoring import score
from self_demos.evaluation.trial import Reply, Trial

__all__ = [
    "Case",
    "Episode",
    "Evaluation",
    "Gate",
    "GateResult",
    "Outcome",
    "Regression",
    "Reply",
    "Report",
    "Sandbox",
    "Trial",
    "build_cases",
    "load_cases",
    "out_of_demonstration",
    "read_outcomes",
    "score",
    "write_cases",
]
