------------------------- MODULE ArchiveScopeTrace -------------------------
(* Follows traces of the real code through ArchiveScope's own actions. *)
EXTENDS ArchiveScope, Following

Action(name, args) ==
    CASE name = "Say" -> Say
      [] name = "Capture" -> Capture
      [] name = "Erase" -> Erase(args[1], args[2])
      [] name = "Restart" -> Restart(args[1])
      [] name = "Call" -> Call(args[1])
      [] name = "Allow" -> Allow
      [] name = "Deny" -> Deny
      [] name = "Return" -> Return
      [] name = "Disclose" -> Disclose(args[1], args[2])
      [] name = "Refuse" -> Refuse(args[1], args[2])

Agrees(seen) ==
    /\ stored' = {Item(each[1], each[2], each[3]) : each \in seen.stored}
    /\ pending' = seen.pending
    /\ stage' = seen.stage
    /\ disclosures' = seen.disclosures
    /\ sent' = seen.sent

TraceInit == Init /\ Start
TraceNext == Advance /\ Action(Step.action, Step.args) /\ Agrees(Step.state)
=============================================================================
