"""The real runtime without its Python invariants, so that only TLC can catch a fault."""

from dataclasses import replace

from generalist.conformance._runtime.abstraction import trace_of
from generalist.conformance._runtime.subject import RUNTIME
from generalist.conformance._runtime.world import run

UNGUARDED = replace(RUNTIME, play=lambda schedule: trace_of(run(schedule)))
