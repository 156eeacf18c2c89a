"""An agent that calls the Python half of `rocmMatrix` as the library does, but without Groovy."""

import json

from envs.support.paths import CACHE_VARIABLE
from tests.support.commands import run_module


class Agent:
    def __init__(self, checkout, variables=None):
        self.checkout, self.variables = checkout, variables or {}
        self.folder = checkout.folder.with_name(f"{checkout.folder.name}@tmp")
        self.folder.mkdir()

    def act(self, action, details=None, **options):
        request = {"step": "rocmMatrix", "name": "rocm-ci", "options": options, **(details or {})}
        variables = {
            "ROCM_STEP_REQUEST": json.dumps(request),
            "ROCM_STEP_FOLDER": self.folder,
            CACHE_VARIABLE: self.folder / "cache",
            **dict.fromkeys(("CHANGE_TARGET", "CHANGE_FORK")),
            **self.variables,
        }
        return run_module("ci.jenkins", action, env=variables, cwd=self.checkout.folder)

    def plan(self, **options):
        for action in ("fetch", "plan"):
            ran = self.act(action, **options)
            assert ran.code == 0, ran.err
        return self.answer

    @property
    def answer(self):
        return [line.split("\t") for line in (self.folder / "answer.tsv").read_text().splitlines()]
