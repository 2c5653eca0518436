---------------------------- MODULE MemoryTrace ----------------------------
(* Follows traces of the real code through Memory's own actions. *)
EXTENDS Memory, Following

Action(name, args) ==
    CASE name = "Resume" -> Resume
      [] name = "Pause" -> Pause
      [] name = "Search" -> Search
      [] name = "Forget" -> Forget(args[1])
      [] name = "StartTurn" -> StartTurn
      [] name = "EndTurn" -> EndTurn
      [] name = "Cancel" -> Cancel
      [] name = "RunSwitch" -> RunSwitch
      [] name = "Write" -> Write
      [] name = "Commit" -> Commit
      [] name = "Skip" -> Skip
      [] name = "RunSearch" -> RunSearch
      [] name = "RunRecall" -> RunRecall
      [] name = "RunFind" -> RunFind
      [] name = "RunErase" -> RunErase
      [] name = "DiskError" -> DiskError
      [] name = "Restart" -> Restart(args[1])
      [] name = "Crash" -> Crash(args[1])

Agrees(seen) ==
    /\ answering' = seen.answering
    /\ queue' = seen.queue
    /\ draft' = seen.draft
    /\ disk' = seen.disk
    /\ shown' = seen.shown
    /\ sent' = seen.sent
    /\ forgotten' = seen.forgotten

TraceInit == Init /\ Start
TraceNext == Advance /\ Action(Step.action, Step.args) /\ Agrees(Step.state)
=============================================================================
