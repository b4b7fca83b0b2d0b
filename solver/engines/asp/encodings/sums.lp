% Bound sums of trees, by an order encoding. A tree's distinct outputs are its levels, in ascending order.
% Level U holds if the output is at most U's value.
% In:  option(U,P)             leaf P has the value of level U
%      next_level(U,Higher)
%      weight(S,U,W)           exceeding level U adds W to sum S
%      limit(S,Max,Min)        if S holds, its sum is at most Max; if not, at least Min
% Out: holds(U)
#defined next_level/2. #defined weight/3. #defined limit/3.

holds(Higher) :- next_level(U,Higher), holds(U).

% This is redundant, but lets the solver lower a sum's upper bound once the highest leaves are excluded.
exceeds(U) :- next_level(U,Higher), option(Higher,P), holds(P).
exceeds(U) :- next_level(U,Higher), exceeds(Higher).
:- next_level(U,_), holds(U), exceeds(U).
:- next_level(U,_), not holds(U), not exceeds(U).

:- limit(S,Max,_), holds(S), #sum { W,U : weight(S,U,W), exceeds(U) } > Max.
:- limit(S,_,Min), not holds(S), #sum { W,U : weight(S,U,W), exceeds(U) } < Min.
