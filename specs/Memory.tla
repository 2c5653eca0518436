------------------------------- MODULE Memory -------------------------------
(* One scope's episodic memory: a user, the worker thread with its queue of
   jobs, and the database file. Turns are numbered 1, 2, 3..., and a turn's
   number stands for all that was said in it.

   To read this: each action says when it can happen, and what the variables
   are afterwards (x' is x after the step). TLC tries the actions in every
   order, and checks the invariants at the end in each state that it reaches. *)
EXTENDS Naturals, Sequences

CONSTANT MaxTurns

VARIABLES
    recall,     \* whether the program was started with recall = "auto"
    turns,      \* how many turns have begun
    asked,      \* what the user asked for last
    answering,  \* whether the model has a request that it has not answered
    queue,      \* the worker's jobs. The first may be under way.
    draft,      \* the parts that an open transaction has written
    disk,       \* what is committed, and so outlives a crash
    shown,      \* the remembered turns that this very step showed to the user
    sent,       \* ... and those that it sent to the model
    \* The program keeps none of these three. They let the invariants speak of the past.
    consented,  \* turns that ended while capture was on
    lost,       \* turns whose capture met a disk error or a crash
    forgotten   \* turns that the user was told are forgotten

user == <<recall, turns, asked>>
past == <<consented, lost, forgotten>>
vars == <<user, answering, queue, draft, disk, shown, sent, past>>

Range(sequence) == {sequence[i] : i \in DOMAIN sequence}
Stored == Range(disk.rows)

Job(kind, turn) == [kind |-> kind, turn |-> turn]
NextJobIs(kind) == queue # <<>> /\ Head(queue).kind = kind
Queued == {job.turn : job \in {job \in Range(queue) : job.kind = "capture"}}

\* The session waits for every job but a capture, and takes nothing new meanwhile.
Waiting == \E job \in Range(queue) : job.kind \notin {"capture", "cancelled"}
Idle == ~Waiting /\ ~answering

NothingRetrieved == shown' = {} /\ sent' = {}

\* An episode is three writes: its row, its words in the index, and the scope's count.
Parts == <<"row", "index", "count">>

Init ==
    /\ recall = FALSE /\ turns = 0 /\ asked = "nothing" /\ answering = FALSE
    /\ queue = <<>> /\ draft = <<>>
    /\ disk = [capturing |-> FALSE, rows |-> <<>>, index |-> {}, count |-> 0]
    /\ shown = {} /\ sent = {}
    /\ consented = {} /\ lost = {} /\ forgotten = {}

-----------------------------------------------------------------------------
(* The user and the model *)

Ask(what, job) ==
    /\ Idle
    /\ asked' = what /\ queue' = Append(queue, job)
    /\ NothingRetrieved /\ UNCHANGED <<recall, turns, answering, draft, disk, past>>

Resume == Ask("resume", Job("resume", 0))
Pause == Ask("pause", Job("pause", 0))
Search == Ask("search", Job("search", 0))
Forget(turn) == Ask("forget", Job("find", turn))

\* With recall on, the request is held back until the worker has searched.
StartTurn ==
    /\ Idle /\ turns < MaxTurns
    /\ turns' = turns + 1 /\ asked' = "turn"
    /\ IF recall THEN queue' = Append(queue, Job("recall", 0)) /\ UNCHANGED answering
                 ELSE answering' = TRUE /\ UNCHANGED queue
    /\ NothingRetrieved /\ UNCHANGED <<recall, draft, disk, past>>

\* However a turn ends, its capture joins the queue, and nobody waits for it.
QueueCaptureBehind(jobs) ==
    /\ queue' = Append(jobs, Job("capture", turns))
    /\ consented' = IF disk.capturing THEN consented \cup {turns} ELSE consented

EndTurn ==
    /\ answering /\ answering' = FALSE
    /\ QueueCaptureBehind(queue)
    /\ NothingRetrieved /\ UNCHANGED <<user, draft, disk, lost, forgotten>>

\* Esc, while the session waits for the last job. If that is a recall, its turn ends too.
Cancel ==
    /\ Waiting
    /\ LET jobs == [queue EXCEPT ![Len(queue)] = Job("cancelled", 0)]
       IN IF asked = "turn" THEN QueueCaptureBehind(jobs)
                            ELSE queue' = jobs /\ UNCHANGED consented
    /\ NothingRetrieved /\ UNCHANGED <<user, answering, draft, disk, lost, forgotten>>

-----------------------------------------------------------------------------
(* The worker. It only ever takes the first job. *)

Finish(kind) == NextJobIs(kind) /\ queue' = Tail(queue)

RunSwitch ==
    /\ Finish("resume") \/ Finish("pause")
    /\ disk' = [disk EXCEPT !.capturing = NextJobIs("resume")]
    /\ NothingRetrieved /\ UNCHANGED <<user, answering, draft, past>>

\* A capture takes several steps, so that anything else can happen in the middle of it.
Write ==
    /\ NextJobIs("capture") /\ disk.capturing /\ draft # Parts
    /\ draft' = Append(draft, Parts[Len(draft) + 1])
    /\ NothingRetrieved /\ UNCHANGED <<user, answering, queue, disk, past>>

Commit ==
    /\ Finish("capture") /\ draft = Parts
    /\ LET turn == Head(queue).turn
           Has(part) == part \in Range(draft)
       IN disk' = [disk EXCEPT !.rows = IF Has("row") THEN Append(@, turn) ELSE @,
                               !.index = IF Has("index") THEN @ \cup {turn} ELSE @,
                               !.count = IF Has("count") THEN @ + 1 ELSE @]
    /\ draft' = <<>>
    /\ NothingRetrieved /\ UNCHANGED <<user, answering, past>>

Skip ==
    /\ Finish("cancelled") \/ (Finish("capture") /\ ~disk.capturing)
    /\ NothingRetrieved /\ UNCHANGED <<user, answering, draft, disk, past>>

RunSearch ==
    /\ Finish("search")
    /\ shown' = disk.index /\ sent' = {}
    /\ UNCHANGED <<user, answering, draft, disk, past>>

\* Which matches are good enough is the ranking's business, so any of them may be sent.
RunRecall ==
    /\ Finish("recall") /\ answering' = TRUE
    /\ sent' \in SUBSET disk.index /\ shown' = {}
    /\ UNCHANGED <<user, draft, disk, past>>

\* Forgetting is two jobs: one finds the episode, and the next erases it.
RunFind ==
    /\ NextJobIs("find")
    /\ LET turn == Head(queue).turn
       IN queue' = IF turn \in Stored THEN Append(Tail(queue), Job("erase", turn)) ELSE Tail(queue)
    /\ NothingRetrieved /\ UNCHANGED <<user, answering, draft, disk, past>>

RunErase ==
    /\ Finish("erase")
    /\ LET turn == Head(queue).turn
       IN /\ disk' = [disk EXCEPT !.rows = SelectSeq(@, LAMBDA other : other # turn),
                                  !.index = @ \ {turn},
                                  !.count = @ - 1]
          /\ forgotten' = forgotten \cup {turn}
    /\ NothingRetrieved /\ UNCHANGED <<user, answering, draft, consented, lost>>

-----------------------------------------------------------------------------
(* Failing and starting again *)

\* The job fails and is rolled back. A turn goes on without its recall.
DiskError ==
    /\ queue # <<>> /\ ~NextJobIs("cancelled")
    /\ queue' = Tail(queue) /\ draft' = <<>>
    /\ answering' = (answering \/ NextJobIs("recall"))
    /\ lost' = IF NextJobIs("capture") THEN lost \cup {Head(queue).turn} ELSE lost
    /\ NothingRetrieved /\ UNCHANGED <<user, disk, consented, forgotten>>

StartAgain(withRecall) ==
    /\ recall' = withRecall /\ asked' = "nothing" /\ answering' = FALSE
    /\ queue' = <<>> /\ draft' = <<>>
    /\ NothingRetrieved /\ UNCHANGED <<turns, disk, consented, forgotten>>

\* An orderly exit lets the worker finish first.
Restart(withRecall) == Idle /\ queue = <<>> /\ StartAgain(withRecall) /\ UNCHANGED lost

Crash(withRecall) == StartAgain(withRecall) /\ lost' = lost \cup Queued

Next ==
    \/ Resume \/ Pause \/ Search \/ (\E turn \in 1..turns : Forget(turn))
    \/ StartTurn \/ EndTurn \/ Cancel
    \/ RunSwitch \/ Write \/ Commit \/ Skip \/ RunSearch \/ RunRecall \/ RunFind \/ RunErase
    \/ DiskError \/ (\E withRecall \in BOOLEAN : Restart(withRecall) \/ Crash(withRecall))

-----------------------------------------------------------------------------
(* Invariants *)

\* What was said while capture was paused is never stored, even if it is resumed at once.
CapturedOnlyWhenEnabled == Stored \subseteq consented

\* ... and what was said while it was on is stored, even if it is paused at once.
NoCaptureDropped == consented \subseteq Stored \cup Queued \cup lost \cup forgotten

CapturedInOrder == \A i, j \in DOMAIN disk.rows : i < j => disk.rows[i] < disk.rows[j]

WholeOrAbsent == disk.index = Stored /\ disk.count = Len(disk.rows)

ForgottenStaysForgotten == forgotten \cap (Stored \cup disk.index \cup shown \cup sent) = {}

RetrievedOnlyOnRequest ==
    /\ shown # {} => asked = "search"
    /\ sent # {} => recall /\ asked = "turn"

-----------------------------------------------------------------------------
\* Cancelled jobs could pile up for ever, so TLC looks no further than this.
CONSTANT MaxJobs
ShortQueue == Len(queue) <= MaxJobs
=============================================================================
