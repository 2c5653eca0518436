---------------------------- MODULE ArchiveScope ----------------------------
(* Several scopes share one archive. A program writes only to the scope that it
   was started in. The model reads any of them, but only through four tools,
   and only against a grant: the gate's proof that the user allowed this very
   call. Whatever stands between the gate and the storage is not trusted, so it
   may present any input with any proof.

   A "note" is something that the user said, numbered 1, 2, 3... It is stored
   twice: in a conversation, and as an episode. Memory.tla explains the
   notation, and covers pausing, errors and crashes. Here capture is always on. *)
EXTENDS Naturals, Sequences

CONSTANTS Scopes,   \* "global", and some projects
          MaxNotes

VARIABLES
    active,       \* the scope of the running program
    origin,       \* origin[note] is the scope in which it was said
    stored,       \* what is in the files, and under which scope
    pending,      \* notes whose episodes the worker has yet to write
    stage,        \* of the model's call: "idle", "asking" the user, or "running"
    call,         \* its input, as the user is shown it
    grant,        \* whether it has a grant that has not been used
    disclosures,  \* each input that the storage has accepted during it, with what that gave
    sent,         \* the notes that this very step sent to the model
    \* The program keeps neither of these. They let the invariants speak of the past.
    allowed,      \* whether the user allowed the call
    erasers       \* pairs: the active scope, and a scope that lost an item meanwhile

files == <<origin, stored, pending, erasers>>
gate == <<stage, call, grant, allowed>>
vars == <<active, files, gate, disclosures, sent>>

Range(sequence) == {sequence[i] : i \in DOMAIN sequence}

Kinds == {"conversation", "episode"}
Item(kind, scope, note) == [kind |-> kind, scope |-> scope, note |-> note]

Searches == {"search_conversations", "search_memories"}
Reads == {"read_conversation", "read_memory"}
KindOf(tool) == IF tool \in {"search_memories", "read_memory"} THEN "episode" ELSE "conversation"

\* A tool's `scope` argument is called its reach here.
Reaches == {"current", "global", "other_projects", "all"}
Covered(reach) ==
    CASE reach = "current" -> {active}
      [] reach = "global" -> {"global"}
      [] reach = "other_projects" -> Scopes \ {active, "global"}
      [] reach = "all" -> Scopes

\* A search is for one note, or with 0 for any. A read names a note, and the scope that has it.
Inputs == [tool : Searches, reach : Reaches, label : {""}, note : 0..MaxNotes]
     \cup [tool : Reads, reach : Reaches, label : Scopes, note : 1..MaxNotes]
NoCall == [tool |-> "", reach |-> "", label |-> "", note |-> 0]

Matches(input) ==
    {item.note : item \in {item \in stored : /\ item.kind = KindOf(input.tool)
                                             /\ item.scope \in Covered(input.reach)
                                             /\ input.label \in {"", item.scope}
                                             /\ input.note \in {0, item.note}}}

Disclosed == UNION {each.notes : each \in Range(disclosures)}

Init ==
    /\ active = "a" /\ origin = <<>> /\ stored = {} /\ pending = <<>>
    /\ stage = "idle" /\ call = NoCall /\ grant = FALSE /\ disclosures = <<>> /\ sent = {}
    /\ allowed = FALSE /\ erasers = {}

-----------------------------------------------------------------------------
(* Writing *)

NothingDisclosed == sent' = {} /\ UNCHANGED disclosures
Settled == stage = "idle" /\ pending = <<>>

Say ==
    /\ stage = "idle" /\ Len(origin) < MaxNotes
    /\ LET note == Len(origin) + 1
       IN /\ stored' = stored \cup {Item("conversation", active, note)}
          /\ pending' = Append(pending, note)
    /\ origin' = Append(origin, active)
    /\ NothingDisclosed /\ UNCHANGED <<active, erasers, gate>>

Capture ==
    /\ pending # <<>> /\ pending' = Tail(pending)
    /\ stored' = stored \cup {Item("episode", active, Head(pending))}
    /\ NothingDisclosed /\ UNCHANGED <<active, origin, erasers, gate>>

\* The user may give an id from any scope. Only the active one is looked in.
Erase(kind, note) ==
    /\ Settled
    /\ LET named == stored \cap {Item(kind, active, note)}
           \* A conversation takes its episode with it.
           found == IF named = {} THEN {} ELSE named \cup (stored \cap {Item("episode", active, note)})
       IN /\ stored' = stored \ found
          /\ erasers' = erasers \cup {<<active, item.scope>> : item \in found}
    /\ NothingDisclosed /\ UNCHANGED <<active, origin, pending, gate>>

Restart(scope) ==
    /\ Settled /\ active' = scope
    /\ NothingDisclosed /\ UNCHANGED <<files, gate>>

-----------------------------------------------------------------------------
(* Reading *)

Call(input) ==
    /\ Settled /\ stage' = "asking" /\ call' = input
    /\ NothingDisclosed /\ UNCHANGED <<active, files, grant, allowed>>

Allow ==
    /\ stage = "asking" /\ stage' = "running" /\ grant' = TRUE /\ allowed' = TRUE
    /\ NothingDisclosed /\ UNCHANGED <<active, files, call>>

\* A grant ends with its call, used or not.
EndCall ==
    /\ stage' = "idle" /\ call' = NoCall /\ grant' = FALSE /\ allowed' = FALSE
    /\ disclosures' = <<>> /\ UNCHANGED <<active, files>>

Deny == stage = "asking" /\ EndCall /\ sent' = {}

Return == stage = "running" /\ EndCall /\ sent' = Disclosed

\* The storage is handed an input and a proof: the running call's "own", that of an "earlier"
\* call, or a "forged" one. Presenting one's own uses the grant up, even if it does not fit.
Proofs == {"own", "earlier", "forged"}
Accepts(input, proof) == proof = "own" /\ grant /\ input = call
Presented(proof) ==
    /\ grant' = (grant /\ proof # "own")
    /\ sent' = {} /\ UNCHANGED <<active, files, stage, call, allowed>>

Disclose(input, proof) ==
    /\ Accepts(input, proof) /\ Presented(proof)
    /\ disclosures' = Append(disclosures, [input |-> input, notes |-> Matches(input)])

Refuse(input, proof) == ~Accepts(input, proof) /\ Presented(proof) /\ UNCHANGED disclosures

\* All the inputs that differ from the call fare alike, so TLC tries only a wider one.
Attempts == IF stage = "idle" THEN {} ELSE {call, [call EXCEPT !.reach = "all"]}

Next ==
    \/ Say \/ Capture \/ (\E scope \in Scopes : Restart(scope))
    \/ \E kind \in Kinds, note \in DOMAIN origin : Erase(kind, note)
    \/ (Settled /\ \E input \in Inputs : Call(input)) \/ Allow \/ Deny \/ Return
    \/ \E input \in Attempts, proof \in Proofs : Disclose(input, proof) \/ Refuse(input, proof)

-----------------------------------------------------------------------------
(* What must always hold *)

WritesStayInScope ==
    /\ \A item \in stored : item.scope = origin[item.note]
    /\ \A pair \in erasers : pair[1] = pair[2]

DisclosureNeedsGrant == disclosures # <<>> => allowed

GrantIsUsedOnce == Len(disclosures) <= 1

DisclosureMatchesScope == \A note \in Disclosed : origin[note] \in Covered(call.reach)

DisclosureMatchesInput ==
    /\ \A each \in Range(disclosures) : each.input = call
    /\ \A note \in Disclosed : /\ call.note \in {0, note}
                               /\ call.label \in {"", origin[note]}
                               /\ Item(KindOf(call.tool), origin[note], note) \in stored

\* This one is about steps, because a call's disclosures end in the step that sends them.
OnlyDisclosuresAreSent == [][sent' # {} => allowed /\ sent' \subseteq Disclosed]_vars
=============================================================================
