---- MODULE Tank ----
EXTENDS Naturals
VARIABLE level
Init == level = 0
Fill(amount) == level + amount <= 5 /\ level' = level + amount
Drain == level' = 0
Next == Drain \/ \E amount \in 1..2 : Fill(amount)
Bounded == level <= 5
====
