---- MODULE TankTrace ----
EXTENDS Tank, Following
TraceInit == Init /\ Start
TraceNext ==
    /\ Advance
    /\ \/ Step.action = "Fill" /\ Fill(Step.args[1])
       \/ Step.action = "Drain" /\ Drain
    /\ level' = Step.state.level
====
