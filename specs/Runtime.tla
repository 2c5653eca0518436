------------------------------ MODULE Runtime ------------------------------
(***************************************************************************)
(* One session: what the user types, the turn that works on it, the gate   *)
(* that its calls pass, and the journal that outlives a crash.             *)
(*                                                                         *)
(* There is no text here. The lines that the user types are numbered from  *)
(* 1, and so are the calls that the model makes and the questions asked.   *)
(***************************************************************************)
EXTENDS Naturals, Sequences

CONSTANTS
    Commands,    \* which of "goal", "retry" and "compact" the user may type
    Yeses,       \* which of "once", "script" and "always" the user may answer, besides "no"
    MaxLines,    \* how many lines the user types
    MaxReplies,  \* how many replies the provider gives, before it only fails
    MaxCalls,    \* how many calls the model makes
    MaxRetries,  \* how often one request is tried again
    MaxUpsets    \* how many rarer things happen: interrupts, edits, notes, disk errors, exits, crashes

VARIABLES
    log,     \* the conversation in memory
    disk,    \* the conversation as the journal's file has it
    job,     \* the one thing that the worker is doing
    paused,  \* what waits for the user: the goal, and lines of the queue
    gate,    \* the questions asked, the answers that still count, and where the current call stands
    story    \* what has happened so far: read only by the bounds, the properties and Show

vars == <<log, disk, job, paused, gate, story>>

Range(sequence) == {sequence[i] : i \in DOMAIN sequence}
Last(sequence) == sequence[Len(sequence)]
First(sequence, n) == SubSeq(sequence, 1, n)
After(sequence, n) == SubSeq(sequence, n + 1, Len(sequence))
NoRepeats(sequence) == \A i, j \in DOMAIN sequence : i < j => sequence[i] # sequence[j]

-----------------------------------------------------------------------------
(* The conversation *)

EmptyLog == [
    queue   |-> <<>>,   \* waiting lines, each [id, kind, steer]
    history |-> <<>>,   \* the messages that the next request would hold
    heard   |-> <<>>,   \* every prompt that has entered, compacted or not
    calls   |-> 0,      \* how many calls there have been
    denied  |-> FALSE,  \* whether the last thing to happen was that a call was denied
    goal    |-> FALSE]  \* whether there is a goal

\* A message is a "prompt" with its line, a "reply" with its calls, the "result" or "denial" of
\* one call, or one of the host's own: "continue", "summary" and "note".
Message(kind, ids) == [kind |-> kind, ids |-> ids]
IsResult(message) == message.kind \in {"result", "denial"}
IsTheHosts(message) == message.kind \in {"continue", "summary", "note"}
Add(l, message) == [l EXCEPT
    !.history = Append(@, message),
    !.denied = (message.kind = "denial" \/ (@ /\ IsResult(message)))]

\* The calls of the latest reply that have no result yet.
RECURSIVE OpenCalls(_)
OpenCalls(history) ==
    IF history = <<>> THEN <<>>
    ELSE IF Last(history).kind = "reply" THEN Last(history).ids
    ELSE IF IsResult(Last(history)) THEN After(OpenCalls(First(history, Len(history) - 1)), 1)
    ELSE <<>>

Open == OpenCalls(log.history)

Ids(items) == {item.id : item \in Range(items)}
Without(id) == SelectSeq(log.queue, LAMBDA item : item.id # id)

\* Newer lines pass the paused `lines`.
NothingPaused == [goal |-> FALSE, lines |-> {}]
WithGoalPaused(value) == [paused EXCEPT !.goal = value]
WithQueuePaused == [paused EXCEPT !.lines = Ids(log.queue)]
WithQueueResumed == [paused EXCEPT !.lines = {}]
PausedLines == paused.lines \cap Ids(log.queue)
Unpaused == SelectSeq(log.queue, LAMBDA item : item.id \notin paused.lines)
Steers == SelectSeq(Unpaused, LAMBDA item : item.steer)

\* A prompt leaves the queue and enters history in one entry, so no crash can fall in between.
Hear(id) ==
    [Add(log, Message("prompt", <<id>>)) EXCEPT !.queue = Without(id), !.heard = Append(@, id)]

HistoryIsSaved == disk.history = log.history /\ disk.calls = log.calls
GoalIsActive == log.goal /\ ~paused.goal
WorkWaits == Unpaused # <<>> \/ (GoalIsActive /\ log.queue = <<>>)

-----------------------------------------------------------------------------
(* The worker *)

Line(id, kind, steer) == [id |-> id, kind |-> kind, steer |-> steer]

\* A job goes from "picked" to "over". If it runs a turn, these phases lie between:
\*   boundary  every call has its result, so steers may enter and a request may be sent
\*   asking    a request is out          backoff   waiting to send it again
\*   tools     calls are being answered  stopping  the rest of them are being abandoned
\*   answered  the reply had no calls
Job(line, queued, phase) == [
    line        |-> line,
    queued      |-> queued,  \* whether the line was taken from the queue
    phase       |-> phase,
    due         |-> {},      \* the steers that were waiting when the boundary was reached
    retries     |-> 0,
    interrupted |-> FALSE,
    stopped     |-> FALSE,   \* whether an interrupt, and not only an exit, has come
    quitting    |-> FALSE,
    diskError   |-> FALSE]

\* With no job the session is "idle", has "quit" and is closing, or is "down" until a restart.
NoJob(phase) == Job(Line(0, "none", FALSE), FALSE, phase)
Up == job.phase # "down"
Listening == job.phase \notin {"quit", "down"} /\ ~job.quitting
Busy == job.phase \notin {"idle", "quit", "down"}
InTurn == job.phase \in {"boundary", "asking", "backoff", "tools", "stopping", "answered"}
StillWanted ==
    IF job.line.kind = "continue" THEN GoalIsActive ELSE job.queued => job.line \in Range(Unpaused)
SteersAreDue == job.due \cap Ids(Steers) # {}

Enter(phase) == job' = [job EXCEPT !.phase = phase]
\* Reach a point where steers are looked for, given the conversation as it then is.
Reach(phase, l) ==
    job' = [job EXCEPT !.phase = phase, !.retries = 0,
                       !.due = {item.id : item \in {i \in Range(l.queue) : i.steer}} \ paused.lines]

\* The current call goes from "new", perhaps through "asked" and "closed", to "denied" or to
\* "allowed" and "running". A running script may make an inner call, which goes the same way,
\* and is then "resumed". Question number q was about the call asked[q].
FreshGate == [
    stage |-> "new", tool |-> "none", inner |-> FALSE, asked |-> <<>>, answer |-> "none",
    covers |-> FALSE,  \* whether the running script was allowed together with its calls
    always |-> {}]     \* the tools with an "always" answer that may be remembered

\* A script calls only the plain tool. The policy lets "goal", which is update_goal, run unasked.
Tools == {"plain", "script", "goal"}
Harmless == {"goal"}
CallTo(tool) == [id |-> Head(Open), inner |-> gate.inner, tool |-> tool]
Call == CallTo(gate.tool)
Question == IF gate.stage = "asked" THEN Len(gate.asked) ELSE 0

Init ==
    /\ log = EmptyLog /\ disk = EmptyLog
    /\ job = NoJob("idle") /\ paused = NothingPaused /\ gate = FreshGate
    /\ story = [
        lines |-> 0, replies |-> 0, upsets |-> 0,
        owed      |-> {},    \* prompts that the user typed, and does not have back
        stored    |-> {},    \* lines that have been on disk, and so may be shown as accepted
        followUps |-> {},    \* prompts that were queued as follow-ups
        overtaken |-> {},    \* lines that were paused when another was typed
        approved  |-> {},    \* calls that the user said yes to
        trusted   |-> {},    \* tools that the user said "always" to
        ran       |-> <<>>]  \* calls that ran, in this process or an earlier one

Upset(s) == story.upsets < MaxUpsets /\ story' = [s EXCEPT !.upsets = @ + 1]

-----------------------------------------------------------------------------
(* What the user does *)

\* A line runs at once if nothing is running or waiting. Otherwise it is queued, and is a steer
\* only if it is a prompt, meant for the running turn, with no command ahead of it.
\* Paused lines do not count, except that a follow-up with nothing else to follow joins them.
Submit(kind, followUp) ==
    LET id == story.lines + 1
        prompt == IF kind = "prompt" THEN {id} ELSE {}
        joins == kind = "prompt" /\ followUp /\ ~Busy /\ PausedLines # {}
        queued == Busy \/ Unpaused # <<>> \/ joins
        steer == /\ kind = "prompt" /\ ~followUp
                 /\ InTurn \/ job.line.kind \in {"prompt", "continue"}
                 /\ \A item \in Range(Unpaused) : item.kind = "prompt"
        phase == IF kind = "prompt" THEN "picked" ELSE "command"
    IN  /\ Listening /\ story.lines < MaxLines
        /\ IF queued
           THEN log' = [log EXCEPT !.queue = Append(@, Line(id, kind, steer))] /\ job' = job
           ELSE log' = log /\ job' = Job(Line(id, kind, FALSE), FALSE, phase)
        /\ paused' = [paused EXCEPT !.goal = (@ /\ kind # "prompt"),
                                    !.lines = IF joins THEN @ \cup {id} ELSE @]
        /\ story' = [story EXCEPT !.lines = id, !.owed = @ \cup prompt,
                                  !.overtaken = @ \cup PausedLines,
                                  !.followUps = IF queued /\ ~steer THEN @ \cup prompt ELSE @]
        /\ UNCHANGED <<disk, gate>>

Withdraw(id) ==
    /\ Up /\ id \in Ids(log.queue)
    /\ log' = [log EXCEPT !.queue = Without(id)]
    /\ Upset([story EXCEPT !.owed = @ \ {id}])
    /\ UNCHANGED <<disk, job, paused, gate>>

\* This only asks the job to stop. It may take a few more steps before it notices.
Interrupt ==
    /\ Busy
    /\ job' = [job EXCEPT !.interrupted = TRUE, !.stopped = TRUE]
    /\ paused' = [WithQueuePaused EXCEPT !.goal = (@ \/ log.goal)]
    /\ Upset(story)
    /\ UNCHANGED <<log, disk, gate>>

ResumeQueue ==
    /\ Up /\ PausedLines # {}
    /\ paused' = WithQueueResumed
    /\ UNCHANGED <<log, disk, job, gate, story>>

\* The job is interrupted and no other starts. The queue and goal wait for the next start.
Quit ==
    /\ Listening
    /\ job' = IF Busy THEN [job EXCEPT !.interrupted = TRUE, !.quitting = TRUE] ELSE NoJob("quit")
    /\ Upset(story)
    /\ UNCHANGED <<log, disk, paused, gate>>

ClearGoal ==
    /\ Up /\ log.goal
    /\ log' = [log EXCEPT !.goal = FALSE] /\ paused' = WithGoalPaused(FALSE)
    /\ Upset(story)
    /\ UNCHANGED <<disk, job, gate>>

Awaits(question) == question = Question /\ question # 0 /\ gate.answer = "none"

\* The calls that the user means by an answer about `call`.
Meant(call, answer) ==
    CASE answer = "no"     -> {}
      [] answer = "script" -> {call, [call EXCEPT !.inner = TRUE, !.tool = "plain"]}
      [] OTHER             -> {call}

Answer(question, answer) ==
    /\ Awaits(question) /\ (answer = "script" => gate.tool = "script")
    /\ gate' = [gate EXCEPT !.answer = answer]
    /\ LET call == gate.asked[question]
       IN  story' = [story EXCEPT !.approved = @ \cup Meant(call, answer),
                                  !.trusted = IF answer = "always" THEN @ \cup {call.tool} ELSE @]
    /\ UNCHANGED <<log, disk, job, paused>>

AnswerLate(question) == Up /\ ~Awaits(question) /\ UNCHANGED vars

-----------------------------------------------------------------------------
(* From job to job *)

Picked(kinds) == job.phase = "picked" /\ job.line.kind \in kinds /\ StillWanted
Told(kind) == job.phase = "command" /\ job.line.kind = kind

EndsInAnswer == log.history # <<>> /\ Last(log.history).kind = "reply"
NothingToRetry == \A message \in Range(log.history) : IsTheHosts(message)
ReadyToRetry == job.phase = "retracted" \/ (Told("retry") /\ ~EndsInAnswer /\ ~NothingToRetry)

JobMayEnd ==
    \/ job.phase = "over"
    \/ job.phase = "picked" /\ ~StillWanted
    \/ job.phase = "command" /\ job.interrupted
    \/ Picked({"prompt"}) /\ job.queued /\ job.quitting  \* it stays in the queue
    \/ Told("compact")                                   \* with a summary or without
    \/ Told("retry") /\ NothingToRetry

\* Steers that outlived their turn go first, then the queue in order, and then the goal.
NextJob ==
    /\ JobMayEnd \/ job.phase = "idle"
    /\ WorkWaits /\ ~job.quitting
    /\ job' = IF Steers # <<>> THEN Job(Head(Steers), TRUE, "picked")
              ELSE IF Unpaused # <<>> THEN Job(Head(Unpaused), TRUE, "picked")
              ELSE Job(Line(0, "continue", FALSE), FALSE, "picked")
    /\ UNCHANGED <<log, disk, paused, gate, story>>

Settle ==
    /\ JobMayEnd /\ (job.quitting \/ ~WorkWaits)
    /\ job' = NoJob(IF job.quitting THEN "quit" ELSE "idle")
    /\ UNCHANGED <<log, disk, paused, gate, story>>

\* A prompt was interrupted while the files that it names were read. It returns to the composer.
HandBack ==
    /\ job.phase = "picked" /\ job.line.kind = "prompt" /\ job.interrupted /\ ~job.quitting
    /\ log' = [log EXCEPT !.queue = Without(job.line.id)] /\ Enter("over")
    /\ story' = [story EXCEPT !.owed = @ \ {job.line.id}]
    /\ UNCHANGED <<disk, paused, gate>>

\* If the user is leaving, there is no composer. It is queued first, as a steer, so that
\* nothing that is typed after it can pass it.
PutBack ==
    /\ Picked({"prompt"}) /\ ~job.queued /\ job.quitting
    /\ log' = [log EXCEPT !.queue = <<Line(job.line.id, "prompt", TRUE)>> \o @]
    /\ Enter("over")
    /\ UNCHANGED <<disk, paused, gate, story>>

\* Before a turn, the host may tell the model something, such as the date.
Note ==
    /\ Picked({"prompt", "continue"}) \/ ReadyToRetry
    /\ log' = Add(log, Message("note", <<>>))
    /\ paused' = WithGoalPaused(paused.goal /\ ~ReadyToRetry)
    /\ Upset(story)
    /\ UNCHANGED <<disk, job, gate>>

StartPrompt ==
    /\ Picked({"prompt"})
    /\ log' = Hear(job.line.id) /\ Reach("boundary", log')
    /\ UNCHANGED <<disk, paused, gate, story>>

ContinueGoal ==
    /\ Picked({"continue"})
    /\ log' = Add(log, Message("continue", <<>>)) /\ Reach("boundary", log')
    /\ UNCHANGED <<disk, paused, gate, story>>

TakeCommand ==
    /\ Picked(Commands)
    /\ log' = [log EXCEPT !.queue = Without(job.line.id)]
    /\ Enter("command")
    /\ UNCHANGED <<disk, paused, gate, story>>

SetGoal ==
    /\ Told("goal")
    /\ log' = [log EXCEPT !.goal = TRUE] /\ paused' = WithGoalPaused(FALSE) /\ Enter("over")
    /\ UNCHANGED <<disk, gate, story>>

\* A prompt that is queued behind a command may count on it, so a failure pauses the queue.
FailCommand ==
    /\ Told("compact") \/ (Told("retry") /\ NothingToRetry)
    /\ \E item \in Range(Unpaused) : item.kind = "prompt"
    /\ paused' = WithQueuePaused /\ Enter("over")
    /\ UNCHANGED <<log, disk, gate, story>>

\* /retry takes back an answer that ends the history, and then runs a turn with no new prompt.
Retract ==
    /\ Told("retry") /\ EndsInAnswer
    /\ log' = [log EXCEPT !.history = First(@, Len(@) - 1)] /\ Enter("retracted")
    /\ UNCHANGED <<disk, paused, gate, story>>

CarryOn ==
    /\ ReadyToRetry
    /\ paused' = WithGoalPaused(FALSE) /\ Reach("boundary", log)
    /\ UNCHANGED <<log, disk, gate, story>>

-----------------------------------------------------------------------------
(* A turn: requests and replies *)

Steer ==
    /\ job.phase \in {"boundary", "answered"} /\ Steers # <<>>
    /\ log' = Hear(Head(Steers).id) /\ Reach("boundary", log')
    /\ UNCHANGED <<disk, paused, gate, story>>

Request ==
    /\ job.phase = "backoff" \/ (job.phase = "boundary" /\ ~SteersAreDue)
    /\ HistoryIsSaved
    /\ job' = [job EXCEPT !.phase = "asking", !.due = {}]
    /\ UNCHANGED <<log, disk, paused, gate, story>>

BackOff ==
    /\ job.phase = "asking" /\ job.retries < MaxRetries
    /\ job' = [job EXCEPT !.phase = "backoff", !.retries = @ + 1]
    /\ UNCHANGED <<log, disk, paused, gate, story>>

ProviderReplies == story.replies < MaxReplies /\ story' = [story EXCEPT !.replies = @ + 1]

\* A call is numbered by its place in the conversation. So if a crash loses a reply, the calls
\* of the reply that takes its place are the same calls again.
Reply(count) ==
    /\ job.phase = "asking" /\ log.calls + count <= MaxCalls /\ ProviderReplies
    /\ LET reply == Message("reply", [i \in 1..count |-> log.calls + i])
       IN  log' = [Add(log, reply) EXCEPT !.calls = @ + count]
    /\ IF count = 0 THEN Reach("answered", log') ELSE Enter("tools")
    /\ UNCHANGED <<disk, paused, gate>>

\* The provider says that the request is too long, so the turn will try to make room.
Overflow ==
    /\ job.phase = "asking" /\ ProviderReplies
    /\ job' = [job EXCEPT !.phase = "boundary", !.retries = 0]
    /\ UNCHANGED <<log, disk, paused, gate>>

\* A summary takes the place of all but the last `kept` messages.
Compact(kept) ==
    LET rest == After(log.history, Len(log.history) - kept)
    IN  /\ Told("compact") \/ (job.phase = "boundary" /\ ~SteersAreDue)
        /\ HistoryIsSaved
        /\ kept < Len(log.history) /\ (kept > 0 => ~IsResult(Head(rest)))
        /\ ProviderReplies
        /\ log' = [log EXCEPT !.history = <<Message("summary", <<>>)>> \o rest]
        /\ UNCHANGED <<disk, job, paused, gate>>

\* An interrupt that comes after the answer cuts short only the wait for the disk.
MayEnd(outcome) ==
    CASE outcome = "done"          -> /\ job.phase = "answered" /\ ~SteersAreDue
                                      /\ HistoryIsSaved \/ job.interrupted
      [] outcome = "denied"        -> job.phase = "stopping" /\ log.denied
      [] outcome = "out_of_budget" -> job.phase = "stopping"
      [] outcome = "refused"       -> job.phase = "asking"
      [] outcome = "interrupted"   -> job.interrupted
      [] outcome = "failed"        -> job.phase \in {"asking", "boundary"} \/ job.diskError

\* Any ending but an answer leads to a pause of the goal. So does an interrupt, if it is noticed.
\* It pauses the queue too, unless an interrupt has. An answer resumes nothing.
EndTurn(outcome) ==
    /\ InTurn /\ Open = <<>> /\ MayEnd(outcome)
    /\ \E cutShort \in {outcome # "done", outcome # "done" \/ job.interrupted} :
        LET phase == IF cutShort /\ GoalIsActive THEN "pausing" ELSE "over"
        IN  job' = [Job(job.line, FALSE, phase) EXCEPT !.quitting = job.quitting]
    /\ paused' = IF outcome \notin {"done", "interrupted"} THEN WithQueuePaused ELSE paused
    /\ UNCHANGED <<log, disk, gate, story>>

PauseGoal ==
    /\ job.phase = "pausing"
    /\ paused' = WithGoalPaused(log.goal) /\ Enter("over")
    /\ UNCHANGED <<log, disk, gate, story>>

-----------------------------------------------------------------------------
(* A turn: the calls of one reply *)

\* A call is not so much as asked about until it is on disk.
CallIs(stage) == job.phase = "tools" /\ gate.stage = stage /\ HistoryIsSaved

\* Which tool a call is for does not matter until it reaches the gate, so it is chosen there.
Arrives(tool) == CallIs("new") /\ (gate.inner => tool = "plain")

Ask(tool) ==
    /\ Arrives(tool) /\ tool \notin Harmless
    /\ gate' = [gate EXCEPT !.stage = "asked", !.tool = tool, !.asked = Append(@, CallTo(tool))]
    /\ UNCHANGED <<log, disk, job, paused, story>>

\* An interrupt withdraws the question, even if it has just been answered.
CloseQuestion(answer) ==
    /\ CallIs("asked") /\ IF answer = "none" THEN job.interrupted ELSE answer = gate.answer
    /\ gate' = [gate EXCEPT !.stage = "closed", !.answer = answer]
    /\ UNCHANGED <<log, disk, job, paused, story>>

Verdict(allowed) == IF allowed THEN "allowed" ELSE "denied"

DecideByAnswer(allowed) ==
    /\ CallIs("closed") /\ IF allowed THEN gate.answer \in Yeses ELSE gate.answer = "no"
    /\ gate' = [gate EXCEPT !.stage = Verdict(allowed), !.answer = "none",
                            !.covers = (@ \/ gate.answer = "script"),
                            !.always = IF gate.answer = "always" THEN @ \cup {gate.tool} ELSE @]
    /\ UNCHANGED <<log, disk, job, paused, story>>

\* Nobody is asked. A yes needs the policy, an "always" answer or one for the whole script.
DecideByRule(tool, allowed) ==
    /\ Arrives(tool)
    /\ allowed => tool \in Harmless \cup gate.always \/ gate.covers
    /\ gate' = [gate EXCEPT !.stage = Verdict(allowed), !.tool = IF allowed THEN tool ELSE "none"]
    /\ UNCHANGED <<log, disk, job, paused, story>>

Run ==
    /\ CallIs("allowed")
    /\ gate' = [gate EXCEPT !.stage = "running"]
    /\ story' = [story EXCEPT !.ran = Append(@, Call)]
    /\ UNCHANGED <<log, disk, job, paused>>

CallFromScript ==
    /\ CallIs("running") /\ gate.tool = "script"
    /\ gate' = [gate EXCEPT !.stage = "new", !.tool = "none", !.inner = TRUE]
    /\ UNCHANGED <<log, disk, job, paused, story>>

\* A script that catches a denial does not undo it.
ReturnToScript ==
    /\ gate.inner
    /\ gate.stage \in {"running", "denied"} \/ (job.interrupted /\ Question = 0)
    /\ gate' = [gate EXCEPT !.stage = IF @ = "denied" THEN @ ELSE "resumed",
                            !.tool = "script", !.inner = FALSE]
    /\ UNCHANGED <<log, disk, job, paused, story>>

CompleteGoal ==
    /\ CallIs("running") /\ gate.tool = "goal" /\ log.goal
    /\ log' = [log EXCEPT !.goal = FALSE] /\ paused' = WithGoalPaused(FALSE)
    /\ UNCHANGED <<disk, job, gate, story>>

Close(kind) ==
    /\ ~gate.inner
    /\ log' = Add(log, Message(kind, <<Call.id>>))
    /\ gate' = [gate EXCEPT !.stage = "new", !.tool = "none", !.answer = "none", !.covers = FALSE]
    /\ UNCHANGED <<disk, paused, story>>

\* The call has run, or was not fit to.
Finish ==
    /\ CallIs("running") \/ CallIs("resumed") \/ CallIs("new")
    /\ Close("result")
    /\ IF Len(Open) = 1 THEN Reach("boundary", log) ELSE job' = job

Deny == CallIs("denied") /\ Close("denial") /\ Enter("stopping")

\* A turn that stops short, for any of the reasons in MayEnd, still gives every call a result.
Abandon ==
    /\ job.phase \in {"tools", "stopping"} /\ Open # <<>>
    /\ gate.stage = "new" \/ (job.interrupted /\ Question = 0)
    /\ Close("result") /\ Enter("stopping")

-----------------------------------------------------------------------------
(* The disk *)

\* This can happen between any two entries, so it also stands for a write that a crash cuts short.
Save ==
    /\ Up /\ disk' = log
    /\ story' = [story EXCEPT !.stored = @ \cup Ids(log.queue) \cup Range(log.heard)]
    /\ UNCHANGED <<log, job, paused, gate>>

\* The front end shows a prompt as accepted. One that is still owed must have reached the disk.
Show(id) == Up /\ (id \in story.owed => id \in story.stored) /\ UNCHANGED vars

\* What was not written stays in memory, for a later Save. A turn that needs it saved fails.
FailToSave ==
    /\ Up
    /\ job' = [job EXCEPT !.diskError = Busy]
    /\ Upset(story)
    /\ UNCHANGED <<log, disk, paused, gate>>

\* Only what is on disk is left. The model takes it that any "always" answer may be there.
GoDown ==
    /\ log' = disk /\ job' = NoJob("down") /\ paused' = NothingPaused
    /\ gate' = [FreshGate EXCEPT !.always = gate.always]
    /\ UNCHANGED disk

Exit == job.phase = "quit" /\ disk = log /\ GoDown /\ UNCHANGED story

\* A prompt that never reached the disk was never shown as accepted, so it alone may go.
Crash == Up /\ GoDown /\ Upset([story EXCEPT !.owed = @ \cap story.stored])

\* Nobody knows whether an open call ran, so it gets a result that says so, and is not run.
Recover ==
    /\ ~Up
    /\ log' = [log EXCEPT !.history = @ \o [i \in DOMAIN Open |-> Message("result", <<Open[i]>>)]]
    /\ paused' = [goal |-> log.goal /\ (log.denied \/ log.history = <<>>),
                  lines |-> Ids(log.queue)]
    /\ job' = NoJob("idle")
    /\ UNCHANGED <<disk, gate, story>>

-----------------------------------------------------------------------------
(* Everything that can happen *)

Outcomes == {"done", "denied", "out_of_budget", "refused", "interrupted", "failed"}

Answers == \E question \in DOMAIN gate.asked, answer \in Yeses \cup {"no"} : Answer(question, answer)

User ==
    \/ \E followUp \in BOOLEAN : Submit("prompt", followUp)
    \/ \E command \in Commands : Submit(command, TRUE)
    \/ \E id \in Ids(log.queue) : Withdraw(id)
    \/ Interrupt \/ ResumeQueue \/ Quit \/ ClearGoal \/ Answers
    \/ \E question \in DOMAIN gate.asked : AnswerLate(question)

Work ==
    \/ NextJob \/ Settle \/ HandBack \/ PutBack \/ Note \/ StartPrompt \/ ContinueGoal
    \/ TakeCommand \/ SetGoal \/ FailCommand \/ Retract \/ CarryOn
    \/ Steer \/ Request \/ BackOff \/ Overflow \/ PauseGoal
    \/ \E count \in 0..MaxCalls : Reply(count)
    \/ \E kept \in 0..Len(log.history) : Compact(kept)
    \/ \E outcome \in Outcomes : EndTurn(outcome)
    \/ \E tool \in Tools : Ask(tool) \/ \E allowed \in BOOLEAN : DecideByRule(tool, allowed)
    \/ \E answer \in {gate.answer, "none"} : CloseQuestion(answer)
    \/ \E allowed \in BOOLEAN : DecideByAnswer(allowed)
    \/ Run \/ CallFromScript \/ ReturnToScript \/ CompleteGoal \/ Finish \/ Deny \/ Abandon

Next ==
    \/ User \/ Work \/ Save \/ FailToSave \/ Exit \/ Crash \/ Recover
    \/ \E id \in story.owed : Show(id)

\* The program keeps running, the disk works in the end, and the user answers an open question.
Spec == Init /\ [][Next]_vars /\ WF_vars(Work \/ Save \/ Exit \/ Recover \/ Answers)

-----------------------------------------------------------------------------
(* What must always hold *)

\* Each reply's calls are followed at once by their results, in order, and no result is stray.
HistoryIsValid ==
    job.phase = "asking" =>
        /\ log.history # <<>> /\ Open = <<>>
        /\ \A i \in DOMAIN log.history :
            LET open == OpenCalls(First(log.history, i - 1))
            IN  IF IsResult(log.history[i])
                THEN open # <<>> /\ log.history[i].ids = <<Head(open)>>
                ELSE open = <<>>

NoPromptIsLost ==
    story.owed \subseteq Ids(log.queue) \cup Range(log.heard)
                         \cup IF job.phase = "picked" THEN {job.line.id} ELSE {}

NoPromptIsRepeated == NoRepeats(log.heard) /\ Range(log.heard) \cap Ids(log.queue) = {}

\* A prompt passes an earlier one only if that was paused, or as a steer passes a follow-up.
NoPromptIsReordered ==
    \A i \in DOMAIN log.heard :
        \A earlier \in story.owed \ (Range(First(log.heard, i)) \cup story.overtaken) :
            LET later == log.heard[i]
            IN  earlier < later => earlier \in story.followUps /\ later \notin story.followUps

\* Only the user's answers add to `approved` and `trusted`. The gate's verdicts never do.
NothingRunsWithoutItsGrant ==
    \A call \in Range(story.ran) : call \in story.approved \/ call.tool \in story.trusted \cup Harmless

NoToolRunsTwice == NoRepeats([i \in DOMAIN story.ran |-> <<story.ran[i].id, story.ran[i].inner>>])

\* A call or question belongs to the running turn, and none is left over for the next.
TurnOwnsItsCalls ==
    /\ gate.stage # "new" => job.phase = "tools"
    /\ Open # <<>> => job.phase \in {"tools", "stopping", "down"}

(* These three are about steps, and not states. *)

\* An answer takes effect only while its question is open, and only for the call that it showed.
LateAnswersGrantNothing ==
    [][gate'.answer \in Yeses \ {gate.answer}
        => /\ Question # 0 /\ gate.answer = "none"
           /\ story'.approved = story.approved \cup Meant(Call, gate'.answer)
           /\ story'.trusted \subseteq story.trusted \cup {Call.tool}]_vars

\* No prompt enters while a call lacks its result or a request is out, and only a steer enters
\* a turn that has begun.
SteersEnterAtBoundaries ==
    [][Len(log'.heard) > Len(log.heard)
        => /\ Open = <<>> /\ job.phase \notin {"asking", "backoff"}
           /\ InTurn => Last(log'.heard) \in Ids(Steers)]_vars

\* An interrupt, a restart or a turn that ends unanswered pauses all that is queued, and no paused
\* line is heard or carried out. Only the user's ResumeQueue releases one.
QueueWaitsForTheUser ==
    [][/\ (\/ job'.stopped /\ ~job.stopped
           \/ Up' /\ ~Up
           \/ InTurn /\ ~InTurn' /\ Up' /\ job.phase # "answered" /\ ~job.interrupted)
          => Unpaused' = <<>>
       /\ Up' /\ PausedLines \cap Ids(Unpaused') # {} => ResumeQueue
       /\ Len(log'.heard) > Len(log.heard) => Last(log'.heard) \notin paused.lines
       /\ job'.phase = "command" /\ job.phase # "command" => job'.line.id \notin paused.lines]_vars

(* What must happen in the end *)

EveryBusyPeriodSettles == Busy ~> (job.phase = "idle" /\ ~WorkWaits)
=============================================================================
