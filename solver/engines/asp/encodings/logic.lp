% Which propositions hold? They are numbered, 1 is always true, and -P is the negation of P.
% In:  conjunction(P), needs(P,L)    P holds if all of its literals do
%      option(P,Q)                   P holds if any of its options does
% Out: holds(P)
#defined conjunction/1. #defined needs/2. #defined option/2.

holds(1).

fails(P) :- needs(P,Q), Q > 0, not holds(Q).
fails(P) :- needs(P,-Q), Q > 0, holds(Q).
holds(P) :- conjunction(P), not fails(P).

holds(P) :- option(P,Q), holds(Q).
