---------------------------- MODULE RuntimeTrace ----------------------------
(* Follows traces of the real session through Runtime's own actions.       *)
EXTENDS Runtime, Following

Is(action) == Step.action = action
Argument(n) == Step.args[n]

Act ==
    CASE Is("Submit")         -> Submit(Argument(1), Argument(2))
      [] Is("Withdraw")       -> Withdraw(Argument(1))
      [] Is("Interrupt")      -> Interrupt
      [] Is("ResumeQueue")    -> ResumeQueue
      [] Is("Quit")           -> Quit
      [] Is("ClearGoal")      -> ClearGoal
      [] Is("Answer")         -> Answer(Argument(1), Argument(2))
      [] Is("AnswerLate")     -> AnswerLate(Argument(1))
      [] Is("NextJob")        -> NextJob
      [] Is("Settle")         -> Settle
      [] Is("HandBack")       -> HandBack
      [] Is("PutBack")        -> PutBack
      [] Is("Note")           -> Note
      [] Is("StartPrompt")    -> StartPrompt
      [] Is("ContinueGoal")   -> ContinueGoal
      [] Is("TakeCommand")    -> TakeCommand
      [] Is("SetGoal")        -> SetGoal
      [] Is("FailCommand")    -> FailCommand
      [] Is("Retract")        -> Retract
      [] Is("CarryOn")        -> CarryOn
      [] Is("Steer")          -> Steer
      [] Is("Request")        -> Request /\ Argument(1) = log.history
      [] Is("BackOff")        -> BackOff
      [] Is("Reply")          -> Reply(Argument(1))
      [] Is("Overflow")       -> Overflow
      [] Is("Compact")        -> Compact(Argument(1))
      [] Is("EndTurn")        -> EndTurn(Argument(1))
      [] Is("PauseGoal")      -> PauseGoal
      [] Is("Ask")            -> Ask(Argument(1).tool) /\ Argument(1) = Call'
      [] Is("CloseQuestion")  -> CloseQuestion(Argument(1))
      [] Is("DecideByAnswer") -> DecideByAnswer(Argument(1))
      [] Is("DecideByRule")   -> DecideByRule(Argument(1), Argument(2))
      [] Is("Run")            -> Run
      [] Is("CallFromScript") -> CallFromScript
      [] Is("ReturnToScript") -> ReturnToScript
      [] Is("CompleteGoal")   -> CompleteGoal
      [] Is("Finish")         -> Finish
      [] Is("Deny")           -> Deny
      [] Is("Abandon")        -> Abandon
      [] Is("Save")           -> Save
      [] Is("Show")           -> Show(Argument(1))
      [] Is("FailToSave")     -> FailToSave
      [] Is("Exit")           -> Exit
      [] Is("Crash")          -> Crash
      [] Is("Recover")        -> Recover
      [] OTHER                -> FALSE

\* What the model says that an observer sees. With no process, only what has run is left to see.
Seen ==
    IF Up
    THEN [queue |-> log.queue, history |-> log.history, heard |-> log.heard,
          goal |-> log.goal, paused |-> paused.goal, pausedLines |-> PausedLines,
          busy |-> Busy, inTurn |-> InTurn, question |-> Question, ran |-> story.ran]
    ELSE [ran |-> story.ran]

TraceInit == Init /\ Start
TraceNext == Advance /\ Act /\ Seen' = Step.state
=============================================================================
