% Which rules of several models are satisfiable together? Each answer set is a tuple of the join.
% In:  model(Model), alternative(Model,Rule,P), holds(P)
% Out: joined(Model,Rule)
#defined alternative/3.

{ joined(M,R) : alternative(M,R,P), holds(P) } = 1 :- model(M), joining.

#external joining.
#project joined/2.
#show joined/2.
