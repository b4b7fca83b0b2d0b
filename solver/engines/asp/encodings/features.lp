% Choose a cell of the feature space.
% In:  free(P)         a threshold, a missing value or an inequality, which may be true or false
%      implies(P,L)    P implies the literal L, as x <= 3 implies x <= 5
%      category(F,P)   P is one of the values of the categorical feature F
% Out: holds(P)
#defined free/1. #defined implies/2. #defined category/2.

{ holds(P) } :- free(P).
:- implies(P,Q), Q > 0, holds(P), not holds(Q).
:- implies(P,-Q), Q > 0, holds(P), holds(Q).

{ holds(P) : category(F,P) } = 1 :- category(F,_).
