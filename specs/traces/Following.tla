----------------------------- MODULE Following -----------------------------
(* Walks through a batch of traces that were recorded from the real code.  *)
(* The checker writes the module Traces. Each trace in it is a sequence of *)
(* steps [action |-> "Submit", args |-> <<1>>, state |-> [...]].           *)
(*                                                                         *)
(* A trace module joins Advance to the model's own action and to a         *)
(* comparison of states. Where the model cannot do what the code did, the  *)
(* walk stops short of the end, and the checker rejects that trace.        *)
EXTENDS Naturals, Sequences, TLC, Traces

VARIABLES
    trace,  \* which trace of the batch this behaviour follows
    at      \* how many of its steps the model has matched

Step == Traces[trace][at + 1]

Start == trace \in 1..Len(Traces) /\ at = 0

Advance == at < Len(Traces[trace]) /\ at' = at + 1 /\ UNCHANGED trace

(* Always true. As an invariant, it tells the checker of each step reached. *)
Report == PrintT(<<"reached", trace, at>>)
=============================================================================
