% Which rule of each list decides? The first that applies does, unless one of its exceptions applies.
% In:  rule(R,Body), first_rule(R), next_rule(Q,R), exception(E,R), holds(Body)
% Out: holds(R)
#defined rule/2. #defined first_rule/1. #defined next_rule/2. #defined exception/2.

due(R) :- first_rule(R).
due(R) :- next_rule(Q,R), due(Q), not applies(Q).

applies(R) :- rule(R,Body), due(R), holds(Body), applies(General) : exception(R,General).
ab(R)      :- exception(E,R), applies(E).
holds(R)   :- applies(R), not ab(R).
